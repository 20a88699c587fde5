import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { InvalidInput } from "../../../ports/model/errors.ts"
import { AnyObject, errorBody } from "../../wire/common.ts"
import type { Endpoint } from "../../wire/endpoint.ts"
import { type BodyTooLarge, type Incoming, json, type Reply } from "../http/message.ts"
import { open } from "../http/public.ts"
import { presentedKey, type Route } from "../http/route.ts"
import {
  batchProblem,
  CODE,
  cancelledBy,
  type Message,
  malformed,
  progressTokenOf,
  type Responded,
  RpcError,
  readMessage,
  refusal,
} from "./json-rpc.ts"
import { type Line, type McpServer, respond } from "./protocol.ts"
import { allowsBatches, echoedVersion, headerProblem } from "./versions.ts"

const ACCEPTED: Reply = { status: 202, headers: { "Cache-Control": "no-store" }, body: null }

const CANCELLED = new RpcError({ code: CODE.cancelled, message: "The call was cancelled." })

const STREAM_HEADERS = { "Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no" }

/** Notifications that a client has yet to read. Further ones are dropped. */
const MAX_UNREAD = 100

/** To hang up is to cancel, but workerd sees that only when it writes. Until then, the call could still use an approval. */
const HEARTBEAT_MS = 500
/** workerd may also drop a reply without cancelling it. All that shows then is that nothing is being taken. */
const MOST_UNTAKEN_BEATS = 10

const asJson = ({ status, response, headers }: Responded): Reply => json(status, response, headers)

/** A promise, since in a Worker only a promise may be resolved from another request. */
const signal = <A = void>() => {
  let fire = (_: A) => {}
  const promise = new Promise<A>((resolve) => {
    fire = resolve
  })
  return { fire: (value: A) => fire(value), fired: Effect.promise(() => promise) }
}

/** The calls of this process that may be cancelled. A cancellation comes as a request of its own. */
const cancellers = new Set<{ readonly name: string; readonly cancel: () => void }>()

const callName = (incoming: Incoming, id: unknown) =>
  JSON.stringify([incoming.path, presentedKey(incoming), incoming.header("mcp-session-id"), id])

const utf8 = new TextEncoder()

const eventStream = (onGone: () => void) => {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>()
  const writer = writable.getWriter()
  writer.closed.catch(onGone)
  let untakenBeats = 0
  const taken = () => {
    untakenBeats = 0
  }
  const write = (text: string) => void writer.write(utf8.encode(text)).then(taken, onGone)
  const offer = (text: string) => (writer.desiredSize ?? 0) > -MAX_UNREAD && write(text)
  const event = (message: object) => `event: message\ndata: ${JSON.stringify(message)}\n\n`
  const heartbeat = setInterval(() => (++untakenBeats > MOST_UNTAKEN_BEATS ? onGone() : offer(":\n\n")), HEARTBEAT_MS)
  return {
    reply: { status: 200, headers: STREAM_HEADERS, body: readable },
    notify: (notification: object) => offer(event({ jsonrpc: "2.0", ...notification })),
    end: (response: object) => {
      clearInterval(heartbeat)
      write(event(response))
      writer.close().catch(() => {})
    },
  }
}

/** Null for a notification. `notify` is null where the reply cannot be a stream. */
const answer = <R>(
  incoming: Incoming,
  server: McpServer<R>,
  message: Message,
  notify: Line["notify"] | null,
  cancelled = signal(),
  keepWatch?: Line["keepWatch"],
): Effect.Effect<Responded | null, never, R> => {
  const { id } = message
  if (id === undefined) {
    const target = cancelledBy(message)
    if (target !== undefined)
      for (const { name, cancel } of cancellers) if (name === callName(incoming, target)) cancel()
    return Effect.succeed(null)
  }
  const problem = headerProblem(message, incoming.header)
  if (problem !== null) return Effect.succeed(refusal(id, problem))
  const canceller = { name: callName(incoming, id), cancel: () => cancelled.fire() }
  const line: Line = {
    progressToken: notify && progressTokenOf(message),
    notify: notify ?? (() => {}),
    allowCancel: () => cancellers.add(canceller),
    keepWatch,
  }
  return respond(server, { ...message, ...line }).pipe(
    Effect.raceFirst(Effect.as(cancelled.fired, refusal(id, CANCELLED))),
    Effect.ensuring(Effect.sync(() => cancellers.delete(canceller))),
  )
}

const replyOf = (responded: Responded | null) => (responded === null ? ACCEPTED : asJson(responded))

/** Answers in JSON, unless the method sends a notification first: then as an event stream. */
const answerOne = Effect.fnUntraced(function* <R>(incoming: Incoming, server: McpServer<R>, message: Message) {
  if (!incoming.header("accept")?.includes("text/event-stream"))
    return replyOf(yield* answer(incoming, server, message, null))
  const [opened, cancelled] = [signal<Reply>(), signal()]
  let stream: ReturnType<typeof eventStream> | undefined
  let ended = false
  const begin = () => {
    if (ended) return undefined
    stream ??= eventStream(() => cancelled.fire())
    opened.fire(stream.reply)
    return stream
  }
  const notify: Line["notify"] = (notification) => void begin()?.notify(notification)
  // It outlives this handler once the stream has been handed over.
  const fiber = yield* Effect.forkDaemon(answer(incoming, server, message, notify, cancelled, begin))
  fiber.addObserver((exit) => {
    ended = true
    stream?.end(((Exit.isSuccess(exit) && exit.value) || refusal(message.id ?? null, CANCELLED)).response)
  })
  const finished = Effect.map(Fiber.join(fiber), (responded) => stream?.reply ?? replyOf(responded))
  return yield* Effect.onInterrupt(Effect.raceFirst(finished, opened.fired), () => Fiber.interrupt(fiber))
})

const answerBatch = Effect.fnUntraced(function* <R>(incoming: Incoming, server: McpServer<R>, batch: Array<unknown>) {
  const problem = allowsBatches(incoming.header("mcp-protocol-version"))
    ? batchProblem(batch)
    : refusal(null, malformed("Batches ended with MCP 2025-03-26. Send one JSON-RPC message, as an object."))
  if (problem !== null) return asJson(problem)
  const each = (raw: unknown) =>
    Either.match(readMessage(raw), { onLeft: Effect.succeed, onRight: (one) => answer(incoming, server, one, null) })
  const answers = yield* Effect.forEach(batch, each, { concurrency: "unbounded" })
  const responses = answers.flatMap((responded) => responded?.response ?? [])
  return responses.length === 0 ? ACCEPTED : json(200, responses)
})

/** Serves one POST of Streamable HTTP, with no session. `body` reads its JSON, within the route's own limit. */
export const serveStreamable = Effect.fnUntraced(function* <R>(
  incoming: Incoming,
  server: McpServer<R>,
  body: Effect.Effect<unknown, BodyTooLarge | InvalidInput>,
) {
  const reply: Reply = yield* Effect.matchEffect(body, {
    onFailure: ({ message }) => Effect.succeed(asJson(refusal(null, malformed(message, CODE.parse)))),
    onSuccess: (raw) => {
      if (Array.isArray(raw)) return answerBatch(incoming, server, raw)
      const read = readMessage(raw)
      return Either.isLeft(read) ? Effect.succeed(asJson(read.left)) : answerOne(incoming, server, read.right)
    },
  })
  const version = echoedVersion(incoming.header("mcp-protocol-version"))
  return { ...reply, headers: { "MCP-Protocol-Version": version, ...reply.headers } }
})

/** The three routes of an MCP endpoint. */
export const streamableRoutes = (
  id: string,
  path: Endpoint["path"],
  summary: string,
  post: Route["handle"],
): ReadonlyArray<Route> => [
  open(id, "POST", path, summary, { body: AnyObject, reply: AnyObject }, post),
  open(`${id}Listen`, "GET", path, "Refused: the server opens no stream of its own.", { status: 405 }, () =>
    Effect.succeed(
      json(405, errorBody({ code: "method_not_allowed", message: "Send MCP messages with POST." }), {
        Allow: "POST, DELETE",
      }),
    ),
  ),
  open(`${id}End`, "DELETE", path, "Does nothing: there are no sessions.", { status: 204 }, () =>
    Effect.succeed({ status: 204, headers: {}, body: null }),
  ),
]
