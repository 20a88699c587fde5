import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { authenticate } from "../../../core/access/authenticate.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"
import { AnyObject, errorBody } from "../../wire/common.ts"
import {
  failureReply,
  type Incoming,
  json,
  LARGE_BODY,
  parseJson,
  type Reply,
  SMALL_BODY,
  tooLarge,
} from "../http/message.ts"
import { proOffer } from "../http/overage.ts"
import { open, visitOf } from "../http/public.ts"
import { callerOf, presentedKey, type Route, type Services } from "../http/route.ts"
import { agentTools, Caller } from "./agent-tools.ts"
import { publicTools, Visiting } from "./public-tools.ts"
import {
  CAPABILITIES,
  defaultWaitSeconds,
  describeTool,
  type Outcome,
  PUBLIC_INSTRUCTIONS,
  progressReporter,
  SERVER_INFO,
  type Tool,
} from "./tool.ts"

// The SDK's HTTP transport always answers 200, and this endpoint must answer 402 for an x402 client to pay. Being
// stateless, it needs little else of the SDK, whose schemas would double the Worker's start-up.

export const PROTOCOL_VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"]

const agreedVersion = (asked: unknown) => PROTOCOL_VERSIONS.find((version) => version === asked) ?? "2025-06-18"

const TOOLS: ReadonlyArray<Tool<Services | Visiting | Caller>> = [...publicTools, ...agentTools]

type Id = string | number | null

const answer = (id: Id, result: unknown, headers?: Reply["headers"]) =>
  json(200, { jsonrpc: "2.0", id, result }, headers)

const refuse = (
  status: number,
  id: Id,
  error: { code: number; message: string; data?: unknown },
  headers?: Reply["headers"],
) => json(status, { jsonrpc: "2.0", id, error }, headers)

const refuseAs = (id: Id, rest: NonNullable<Outcome["rest"]>, origin: string) => {
  const data = JSON.parse(rest.body)
  if (rest.status !== 402)
    return refuse(rest.status, id, { code: -32603, message: data.error.message, data }, rest.headers)
  const message = `Payment is needed for this score.${"waitlist_url" in data ? ` ${proOffer(origin)}` : ""}`
  return refuse(402, id, { code: -32002, message, data }, rest.headers)
}

const replyTo = (id: Id, { result, rest }: Outcome, origin: string) =>
  rest !== undefined && (rest.status === 402 || rest.status >= 500)
    ? refuseAs(id, rest, origin)
    : answer(id, result, rest?.headers)

const listTools = Effect.fnUntraced(function* (incoming: Incoming, id: Id) {
  const secret = presentedKey(incoming)
  const key = secret === undefined ? Either.right(null) : yield* Effect.either(authenticate(secret))
  // Listing only the public tools would leave an agent with a mistyped key believing that it has no budgets.
  if (Either.isLeft(key)) return refuseAs(id, yield* failureReply(key.left), incoming.origin)
  return answer(id, { tools: (key.right?.role === "agent" ? TOOLS : publicTools).map(describeTool) })
})

/**
 * Waiting calls of this process, by key and request id. A cancellation comes as a request of its own. Clients that share
 * a key may share an id too, and then both waits end, which loses nothing: their actions stay open.
 */
const cancellers = new Set<{ readonly name: string; readonly cancel: () => void }>()

const callName = (incoming: Incoming, id: unknown) => JSON.stringify([presentedKey(incoming), id])

const utf8 = new TextEncoder()

/** Answers in JSON, unless the tool starts to wait and the client takes progress: then as an event stream. */
const callTool = Effect.fnUntraced(function* (incoming: Incoming, id: Id, params: JsonObject) {
  const tool = TOOLS.find(({ name }) => name === params.name)
  if (tool === undefined)
    return refuse(200, id, { code: -32602, message: "params.name must be the name of a tool; see tools/list." })

  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>()
  const writer = writable.getWriter()
  const emit = (data: string) => writer.write(utf8.encode(`event: message\ndata: ${data}\n\n`))
  const streams = incoming.header("accept")?.includes("text/event-stream") && isRecord(params._meta)
  const progress = progressReporter(streams && isRecord(params._meta) && params._meta.progressToken, (notification) => {
    emit(JSON.stringify({ jsonrpc: "2.0", ...notification })).catch(() => canceller.cancel())
  })
  const [waiting, cancelled] = [signal(), signal()]
  const canceller = { name: callName(incoming, id), cancel: cancelled.fire }
  const call = {
    args: params.arguments ?? {},
    transport: "http" as const,
    defaultWaitSeconds: defaultWaitSeconds((yield* Deployment).mcpWaitSeconds, progress.takesProgress),
    stopping: Effect.never,
    onWait: (actionId: string) => {
      cancellers.add(canceller)
      progress.onWait(actionId)
      if (progress.takesProgress) waiting.fire()
    },
  }
  const cancelledReply = refuse(200, id, { code: -32800, message: "The call was cancelled." })
  const fiber = yield* tool.run(call).pipe(
    Effect.provideService(Visiting, (apiKey) => visitOf(incoming, apiKey)),
    Effect.provideService(Caller, (rechecked) => callerOf(incoming, "agent", rechecked)),
    Effect.map((outcome) => replyTo(id, outcome, incoming.origin)),
    Effect.raceFirst(Effect.as(cancelled.fired, cancelledReply)),
    Effect.ensuring(Effect.sync(() => [progress.stop(), cancellers.delete(canceller)])),
    Effect.forkDaemon,
  )
  const stream = Effect.map(waiting.fired, (): Reply => {
    writer.closed.catch(cancelled.fire)
    fiber.addObserver((exit) => {
      emit((Exit.isSuccess(exit) ? exit.value : cancelledReply).body)
        .then(() => writer.close())
        .catch(() => {})
    })
    return {
      status: 200,
      headers: { "Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no" },
      body: readable,
    }
  })
  return yield* Effect.onInterrupt(Effect.raceFirst(Fiber.join(fiber), stream), () => Fiber.interrupt(fiber))
})

/** A promise, since in a Worker only a promise may be resolved from another request. */
const signal = () => {
  let fire = () => {}
  const promise = new Promise<void>((resolve) => {
    fire = resolve
  })
  return { fire: () => fire(), fired: Effect.promise(() => promise) }
}

/** Only an agent's proposals are large, so only a caller with a key may send more than a score's worth. */
const readMessage = Effect.fnUntraced(function* (incoming: Incoming) {
  const bytes = yield* incoming.bytes(presentedKey(incoming) === undefined ? SMALL_BODY : LARGE_BODY)
  const message = yield* parseJson(bytes)
  const isProposal = isRecord(message) && isRecord(message.params) && message.params.name === "propose_action"
  return bytes.length > SMALL_BODY && !isProposal ? yield* tooLarge(SMALL_BODY) : message
})

const respond = Effect.fnUntraced(function* (incoming: Incoming) {
  const read = yield* Effect.either(readMessage(incoming))
  if (Either.isLeft(read)) return refuse(400, null, { code: -32700, message: read.left.message })
  const message = read.right
  if (!isRecord(message))
    return refuse(400, null, { code: -32600, message: "Send one JSON-RPC message, as an object." })
  const { method } = message
  const id = typeof message.id === "string" || typeof message.id === "number" ? message.id : null
  const params = isRecord(message.params) ? message.params : {}
  if (message.jsonrpc !== "2.0" || typeof method !== "string")
    return refuse(400, id, { code: -32600, message: 'jsonrpc must be "2.0", and method a string.' })
  if (method === "notifications/cancelled" && ["string", "number"].includes(typeof params.requestId)) {
    for (const { name, cancel } of cancellers) if (name === callName(incoming, params.requestId)) cancel()
  }
  if (method.startsWith("notifications/") || message.id === undefined)
    return { status: 202, headers: { "Cache-Control": "no-store" }, body: null }
  if (method === "ping") return answer(id, {})
  if (method === "tools/list") return yield* listTools(incoming, id)
  if (method === "tools/call") return yield* callTool(incoming, id, params)
  if (method !== "initialize")
    return refuse(200, id, { code: -32601, message: `There is no method ${method.slice(0, 80)}.` })
  const protocolVersion = agreedVersion(params.protocolVersion ?? incoming.header("mcp-protocol-version"))
  const result = {
    protocolVersion,
    capabilities: CAPABILITIES,
    serverInfo: SERVER_INFO,
    instructions: PUBLIC_INSTRUCTIONS,
  }
  return answer(id, result, { "MCP-Protocol-Version": protocolVersion })
})

export const mcpRoutes: ReadonlyArray<Route> = [
  open(
    "mcp",
    "POST",
    "/mcp",
    "One MCP message, as JSON-RPC. An agent key unlocks the agent's tools.",
    { body: AnyObject, reply: AnyObject },
    (incoming) =>
      Effect.map(respond(incoming), (reply) => ({
        ...reply,
        headers: { "MCP-Protocol-Version": agreedVersion(incoming.header("mcp-protocol-version")), ...reply.headers },
      })),
  ),
  open("mcpListen", "GET", "/mcp", "Refused: the server opens no stream of its own.", { status: 405 }, () =>
    Effect.succeed(
      json(405, errorBody({ code: "method_not_allowed", message: "Send MCP messages with POST." }), {
        Allow: "POST, DELETE",
      }),
    ),
  ),
  open("mcpEnd", "DELETE", "/mcp", "Does nothing: there are no sessions.", { status: 204 }, () =>
    Effect.succeed({ status: 204, headers: {}, body: null }),
  ),
]
