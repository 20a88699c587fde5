import { createHash } from "node:crypto"
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { lookup } from "mrmime"
import type { Assets } from "../http/router.ts"
import { addressOf, type StaticFile, staticSite } from "./static.ts"

const load = (folder: URL, name: string): StaticFile => {
  const body = readFileSync(new URL(name, folder))
  return {
    body,
    contentType: `${lookup(name)}; charset=utf-8`,
    etag: `"${createHash("sha256").update(body).digest("base64url")}"`,
  }
}

/** The site is small, so it is read once and served from memory. */
export const nodeAssets = (folder: URL): Assets => {
  const entries = existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : []
  const files = new Map(
    entries.filter((entry) => entry.isFile()).map(({ name }) => [addressOf(`/${name}`), load(folder, name)]),
  )
  return staticSite(async (address) => files.get(address))
}
