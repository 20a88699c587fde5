import * as Config from "effect/Config"
import * as Either from "effect/Either"
import { checked, text } from "./setting.ts"

const origin = (entry: string, index: number) => {
  const typed = entry.toLowerCase().replace(/\/$/, "")
  if (typed === "*") return Either.right(typed)
  if (/^[a-z][a-z\d+.-]*:\/\/[^/?#@*]+$/.test(typed) && URL.canParse(typed))
    return Either.right(typed.startsWith("http") ? new URL(typed).origin : typed)
  return Either.left(
    `SPENDGATE_MCP_ORIGINS must list origins such as https://app.example.com, or be *, and entry ${index + 1} is neither.`,
  )
}

/** A Worker is on no private network that a page could reach into, so by default it serves any. */
const DEFAULT = globalThis.navigator?.userAgent === "Cloudflare-Workers" ? ["*"] : []

/** The web pages that may use the MCP routes. */
export const mcpOrigins = Config.map(
  checked(text("SPENDGATE_MCP_ORIGINS"), (list) => Either.all((list.match(/[^\s,;]+/g) ?? []).map(origin))),
  (origins) => origins ?? DEFAULT,
)
