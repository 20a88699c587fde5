import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Router from "find-my-way-ts"
import { errorBody } from "../../wire/common.ts"
import { failureReply, type Incoming, json, type Reply } from "./message.ts"
import type { Route, Services } from "./route.ts"
import { type Tracing, watched } from "./watch.ts"

export const CORS = {
  "Access-Control-Allow-Origin": "*",
  "Access-Control-Expose-Headers":
    "PAYMENT-REQUIRED, PAYMENT-RESPONSE, MCP-Protocol-Version, Mcp-Session-Id, X-SpendGate-Quota-Limit, X-SpendGate-Quota-Remaining, X-SpendGate-Quota-Reset",
}

const PREFLIGHT = {
  "Access-Control-Allow-Methods": "GET, POST, DELETE, OPTIONS",
  "Access-Control-Allow-Headers":
    "Authorization, Content-Type, Accept, PAYMENT-SIGNATURE, X-PAYMENT, MCP-Protocol-Version, Mcp-Session-Id, Idempotency-Key, X-Tw-Bundle-Secret, X-Tw-Bundle-Client",
}

/** MCP repeats parts of a request in headers, some of them named after a tool's own arguments. */
const preflight = ({ header }: Incoming) => {
  const mirrored = header("access-control-request-headers")?.match(/\bmcp-(method|name|param-[\w-]+)/gi) ?? []
  const allowed = [PREFLIGHT["Access-Control-Allow-Headers"], ...mirrored].join(", ")
  return { ...PREFLIGHT, "Access-Control-Allow-Headers": allowed }
}

const OWNER_PATH = /^\/+(v1\/+admin|app)(\/|$)/

/** A static file or the 404 page; null if the host has neither. */
export type Assets = (incoming: Incoming) => Effect.Effect<Reply | null>

export type Handler = (incoming: Incoming) => Effect.Effect<Reply, never, Services>

/** The usual slips in a base URL, which OpenAI's clients want with /v1 and all others without. */
const hintFor = (path: string) => {
  if (/^\/(v1|api)\/(v1|api|mcp)\b/.test(path)) return ` Take /${path.split("/")[1]} off the end of the base URL.`
  return /^\/(chat\/completions|responses|embeddings)\b/.test(path) ? " Add /v1 to the end of the base URL." : ""
}

const noRoute = ({ method, path }: Incoming) =>
  json(
    404,
    errorBody({ code: "not_found", message: `There is no route ${method} ${path.slice(0, 200)}.${hintFor(path)}` }),
  )

/** A program that misses a route gets JSON, and not the 404 page. */
const wantsJson = ({ path, header }: Incoming) =>
  /^\/+(v1\/+(admin|spends)|api)(\/|$)/.test(path) ||
  (path.startsWith("/v1/") && header("accept") === "application/json")

export const makeHandler = (routes: ReadonlyArray<Route>, assets: Assets, tracing: Tracing | null = null): Handler => {
  const router = Router.make<Route>({
    caseSensitive: true,
    ignoreDuplicateSlashes: true,
    ignoreTrailingSlash: true,
    maxParamLength: 200,
  })
  for (const route of routes) router.on(route.endpoint.method, route.endpoint.path, route)

  const answer = (incoming: Incoming, found: Router.FindResult<Route> | undefined) => {
    const { method, path } = incoming
    if (found !== undefined) return found.handler.handle(incoming, found.params.id ?? "")
    if (method === "OPTIONS")
      return Effect.succeed<Reply>({
        status: 204,
        headers: OWNER_PATH.test(path) ? {} : preflight(incoming),
        body: null,
      })
    if ((method !== "GET" && method !== "HEAD") || wantsJson(incoming)) return Effect.succeed(noRoute(incoming))
    return Effect.map(assets(incoming), (asset) => asset ?? noRoute(incoming))
  }

  const recover = (cause: Cause.Cause<Parameters<typeof failureReply>[0]>): Effect.Effect<Reply> => {
    const failure = Cause.failureOption(cause)
    if (failure._tag === "Some") return failureReply(failure.value)
    const internal = json(
      500,
      errorBody({ code: "internal_error", message: "SpendGate failed, so nothing was approved." }),
    )
    return Effect.as(Effect.logError(Cause.pretty(cause), { event: "request.failed" }), internal)
  }

  return (incoming) => {
    const found = router.find(incoming.method === "HEAD" ? "GET" : incoming.method, incoming.path)
    const route = found?.handler
    const answering = Effect.catchAllCause(
      Effect.suspend(() => answer(incoming, found)),
      recover,
    )
    const reply = watched(incoming, route?.endpoint.path ?? "other", route?.forwarded ? null : tracing, answering)
    if (OWNER_PATH.test(route?.endpoint.path ?? incoming.path)) return reply
    return Effect.map(reply, ({ status, headers, body }) => ({
      status,
      headers: Object.assign({}, CORS, headers),
      body,
    }))
  }
}
