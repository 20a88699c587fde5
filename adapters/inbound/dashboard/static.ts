import * as Effect from "effect/Effect"
import type { Assets } from "../http/router.ts"
import HEADERS from "./headers.json" with { type: "json" }

export interface StaticFile {
  readonly contentType: string
  readonly etag: string
  readonly body: Uint8Array<ArrayBuffer>
}

/** The one address of a file, as Cloudflare has it: `/pricing.html` and `/pricing/` are `/pricing`. */
export const addressOf = (path: string): string => path.replace(/(\/index)?\.html$|\/$/, "") || "/"

/** The build is one flat folder. Nothing else is looked up, so no path can lead out of it. */
const FLAT = /^\/([a-z]+(\.[a-z]+)?)?$/

/** Serves the built site with the same addresses, headers and 404 page on every host. */
export const staticSite =
  (read: (address: string) => Promise<StaticFile | undefined>): Assets =>
  (incoming) =>
    Effect.promise(async () => {
      const address = addressOf(incoming.path)
      const found = FLAT.test(address) ? await read(address) : undefined
      const file = found ?? (await read("/404"))
      if (file === undefined) return null
      const headers = { ...HEADERS, "Content-Type": file.contentType }
      if (found === undefined) return { status: 404, headers, body: file.body }
      // A proxy that compresses the file marks its tag as weak.
      const cached = incoming.header("if-none-match")?.replace(/^W\//, "") === file.etag
      return { status: cached ? 304 : 200, headers: { ...headers, ETag: file.etag }, body: cached ? null : file.body }
    })

/** The dashboard and its files, without the public pages. The 404 page is one of those. */
export const dashboardOnly =
  (site: Assets): Assets =>
  (incoming) => {
    const address = addressOf(incoming.path)
    if (address === "/") return Effect.succeed({ status: 302, headers: { Location: "/app/" }, body: null })
    if (address !== "/app" && !address.includes(".")) return Effect.succeed(null)
    return Effect.map(site(incoming), (reply) => (reply?.status === 404 ? null : reply))
  }
