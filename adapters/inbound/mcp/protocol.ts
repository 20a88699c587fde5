import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { JsonObject } from "../../../ports/model/fields.ts"
import type { Reply } from "../http/message.ts"
import { CODE, type Message, type Responded, RpcError, refusal } from "./json-rpc.ts"
import { agreedVersion, isStateless, metaProblem, VERSIONS } from "./versions.ts"

// What every revision of MCP asks of a server, on any transport. The SDK's transports always answer HTTP 200, where an
// x402 client needs a 402, and its schemas would double the start-up of the Worker and of each stdio process.

/** What a transport offers a method while it runs. */
export interface Line {
  /** Null unless the client asked for progress, and can be sent it. */
  readonly progressToken: string | number | null
  /** Sends a notification about this request, if the client can be sent one. */
  readonly notify: (notification: { readonly method: string; readonly params: object }) => void
  /**
   * From now on `notifications/cancelled` interrupts the method, as a disconnect always does. Over HTTP it must be asked
   * for, since clients that share a key may share a request id too, and one could then cancel the other.
   */
  readonly allowCancel: () => void
  /** Begins the reply now, if it can be a stream, since only by writing does a Worker see that its client has gone. */
  readonly keepWatch?: (() => void) | undefined
}

export type McpRequest = Message & Line

/** `headers` are for HTTP, and are lost once a notification has been sent. */
export interface Answer {
  readonly result: JsonObject
  readonly headers?: Reply["headers"] | undefined
}

export interface Identity {
  readonly serverInfo: object
  readonly capabilities: object
  readonly instructions?: string | undefined
}

/** A server is its identity and its methods. They answer as in 2025-11-25; what other revisions need is added here. */
export interface McpServer<R> {
  readonly identity: Effect.Effect<Identity, RpcError, R>
  readonly methods: Readonly<Record<string, (request: McpRequest) => Effect.Effect<Answer, RpcError, R>>>
  /** Gives each client an id at its handshake. It opens nothing, but keeps one client from cancelling another's call. */
  readonly namesClients?: boolean
}

const CACHEABLE = /^server\/discover$|\/list$|^resources\/read$/

/** What a caller is shown depends on its key, which may be revoked at any time, so nothing may be cached. */
const statelessResult = (method: string, result: JsonObject) => ({
  ...result,
  resultType: "complete",
  ...(CACHEABLE.test(method) && { ttlMs: 0, cacheScope: "private" }),
})

const handshake = <R>({ identity, namesClients }: McpServer<R>, asked: unknown) => {
  const protocolVersion = agreedVersion(asked)
  return Effect.map(identity, (own) => ({
    result: { protocolVersion, ...own },
    headers: {
      "MCP-Protocol-Version": protocolVersion,
      ...(namesClients && { "Mcp-Session-Id": crypto.randomUUID() }),
    },
  }))
}

const discovery = <R>({ identity }: McpServer<R>) =>
  Effect.map(identity, ({ serverInfo, ...rest }) => ({
    result: { supportedVersions: VERSIONS, ...rest, _meta: { "io.modelcontextprotocol/serverInfo": serverInfo } },
  }))

const dispatch = <R>(server: McpServer<R>, request: McpRequest): Effect.Effect<Answer, RpcError, R> => {
  const { method, params } = request
  const stateless = isStateless(request)
  const problem = stateless ? metaProblem(request) : null
  if (problem !== null) return problem
  if (method === "server/discover") return discovery(server)
  if (method === "initialize" && !stateless) return handshake(server, params.protocolVersion)
  if (method === "ping" && !stateless) return Effect.succeed({ result: {} })
  const handle = Object.hasOwn(server.methods, method) ? server.methods[method] : undefined
  if (handle !== undefined) return handle(request)
  const message = `There is no method ${method.slice(0, 80)}.`
  return new RpcError({ code: CODE.noMethod, message, status: stateless ? 404 : 200 })
}

const broken = (defect: unknown) =>
  Effect.zipRight(
    Effect.logError(Cause.pretty(Cause.die(defect))),
    new RpcError({ code: CODE.internal, message: "SpendGate failed, so nothing was approved.", status: 500 }),
  )

export const respond = <R>(server: McpServer<R>, request: McpRequest): Effect.Effect<Responded, never, R> => {
  const { id = null, method } = request
  const stateless = isStateless(request) || method === "server/discover"
  return Effect.suspend(() => dispatch(server, request)).pipe(
    Effect.catchAllDefect(broken),
    Effect.match({
      onFailure: (error) => refusal(id, error),
      onSuccess: ({ result, headers = {} }) => ({
        status: 200,
        headers,
        response: { jsonrpc: "2.0", id, result: stateless ? statelessResult(method, result) : result },
      }),
    }),
  )
}
