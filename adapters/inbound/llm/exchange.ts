import * as Effect from "effect/Effect"
import type { Ending } from "../../../core/metering/settlement.ts"
import type { Answer } from "../../../ports/models.ts"
import type { Reply } from "../http/message.ts"
import { maskError, maskOutput } from "./mask.ts"
import { embeddingsMeter, eventMeter, wholeReplyEnding } from "./meter.ts"
import type { Refusal } from "./refusal.ts"
import { relay } from "./relay.ts"
import type { Api, ModelCall } from "./request.ts"
import { type Outgoing, returnedHeaders, upstreamFailure } from "./upstream.ts"

/** Whoever answers these gave up waiting for the model, which may have worked on. */
const TIMEOUTS = [504, 524]

const awaited = <A>(outgoing: Outgoing, problem: string, step: () => Promise<A>) =>
  Effect.tryPromise({ try: step, catch: (error) => upstreamFailure(outgoing, problem, error) })

const wholeReply = (answer: Answer, outgoing: Outgoing, text: string): Effect.Effect<Reply, Refusal> =>
  answer.status >= 300 && answer.status < 400
    ? Effect.fail(upstreamFailure(outgoing, "answered with a redirect, which is not followed"))
    : Effect.succeed({
        status: answer.status,
        headers: returnedHeaders(answer, outgoing),
        body: (answer.status < 300 ? maskOutput : maskError)(text, outgoing.key) || null,
      })

/** For the routes that cost nothing. */
export const passFree = (outgoing: Outgoing, body: Uint8Array<ArrayBuffer> | null) =>
  Effect.suspend(() => {
    const sent = outgoing.upstream.transport.send({ ...outgoing, body, onSent: () => {} })
    const whole = sent.answer.then(async (answer) => ({ answer, text: await answer.text() }))
    // An interruption may come before anything waits for it.
    whole.catch(() => {})
    return awaited(outgoing, "did not answer", () => whole).pipe(
      Effect.flatMap(({ answer, text }) => wholeReply(answer, outgoing, text)),
      Effect.onInterrupt(() => Effect.sync(sent.abort)),
    )
  })

export interface Closing {
  readonly ending: () => Ending
  readonly requestId: string | undefined
}

const unbilled = (): Ending => ({ kind: "unbilled" })
const unknown = (): Ending => ({ kind: "unknown" })

/**
 * One paid call to the provider. At every step it knows what the call would be charged on if it stopped there, and it
 * tells `onClose` once, however it stops. Whoever runs `reply` calls `abandon` if that fails or is interrupted.
 */
export const exchange = (api: Api, call: ModelCall, outgoing: Outgoing, onClose: (closing: Closing) => void) => {
  const { transport } = outgoing.upstream
  const meter = api === "embeddings" ? embeddingsMeter() : eventMeter(api)
  let ending = unbilled
  let requestId: string | undefined
  let abort = () => {}
  let answered = false
  let closed = false

  const close = (whole: boolean) => {
    if (closed) return
    closed = true
    if (!whole) abort()
    onClose({ ending, requestId })
  }

  const onSent = () => {
    if (!answered) ending = call.streams ? meter.ending : unknown
  }

  const reply: Effect.Effect<Reply, Refusal> = Effect.gen(function* () {
    const answer = yield* awaited(outgoing, "did not answer", () => {
      const sent = transport.send({ ...outgoing, body: call.bytes, onSent })
      abort = sent.abort
      return sent.answer
    })
    const { status, headers } = answer
    const ok = status < 300
    answered = true
    ending = ok || TIMEOUTS.includes(status) ? unknown : unbilled
    const id = headers["x-request-id"] ?? headers["request-id"]
    requestId = id && maskError(id, outgoing.key).slice(0, 200)

    const type = headers["content-type"]?.toLowerCase() ?? ""
    const isEvents = type.includes("event-stream") || (call.streams && !type.includes("json"))
    if (status === 200 && (isEvents || api === "embeddings")) {
      ending = meter.ending
      const { heartbeatMs } = transport
      const body = relay({ pieces: answer.pieces(), isEvents, key: outgoing.key, meter, heartbeatMs, onEnd: close })
      return { status, headers: returnedHeaders(answer, outgoing), body }
    }

    const text = yield* awaited(outgoing, "broke off its reply", answer.text)
    if (ok) ending = () => wholeReplyEnding(api, text)
    close(true)
    return yield* wholeReply(answer, outgoing, text)
  })

  return { reply, abandon: () => close(false) }
}
