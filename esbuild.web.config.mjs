import { mkdir } from "node:fs/promises"

/** The static site, into dist/web. */
export const buildWeb = () => mkdir("dist/web", { recursive: true })

if (process.argv[1] === import.meta.filename) await buildWeb()
