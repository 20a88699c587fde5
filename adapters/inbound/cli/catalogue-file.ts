import * as Schema from "effect/Schema"
import { failed } from "./failure.ts"
import { readJsonFile } from "./json-file.ts"

const download = async (url: string): Promise<ReadonlyArray<unknown>> => {
  const refuse = (problem: string) =>
    failed(
      `${url.replace(/\/\/[^/]*@|\?.*/g, (part) => (part[0] === "?" ? "" : "//"))}: ${problem}. Download it yourself, and give this command the file.`,
    )
  const response = await fetch(url, { signal: AbortSignal.timeout(60_000) }).catch(() => {
    throw refuse("cannot be reached")
  })
  if (!response.ok) throw refuse(`answered with HTTP ${response.status}`)
  const list: unknown = await response.json().catch(() => null)
  if (!Array.isArray(list)) throw refuse("did not answer with a whole catalogue")
  return list
}

/** The command line fetches it, and only when asked to. A server never does. */
export const readCatalogue = async (source: string | undefined): Promise<ReadonlyArray<unknown>> => {
  if (source === undefined) return download((await import("@pydantic/genai-prices")).REMOTE_DATA_JSON_URL)
  return /^https?:\/\//i.test(source) ? download(source) : readJsonFile(source, Schema.Array(Schema.Unknown))
}
