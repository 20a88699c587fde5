import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { DeliveryFailed } from "../../../ports/notifier.ts"
import { exchange, isOk, retryAfterMsOf } from "../http/exchange.ts"

export interface Refusal {
  readonly status: number
  /** The body, if it is one short error code, as Slack's are. Anything else might echo a secret into the log. */
  readonly code: string | null
}

/** Posts JSON once. `isFinal` tells a refusal of this one message from a fault that would meet every message. */
export const postJson = Effect.fnUntraced(function* (
  url: string,
  json: string,
  isFinal: (refusal: Refusal) => boolean,
  headers: Readonly<Record<string, string>> = {},
) {
  // A redirect is a failure: following it would turn the POST into a GET, whose 200 would pass for delivery.
  const reply = yield* Effect.mapError(
    exchange({ url, json, headers: { "user-agent": "SpendGate", ...headers }, read: "refusal" }),
    ({ code }) => new DeliveryFailed({ message: code ?? "no connection", permanent: false }),
  )
  if (isOk(reply)) return
  const { status } = reply
  const code = /^[a-z_]{1,60}$/.exec(reply.text.trim())?.[0] ?? null
  return yield* new DeliveryFailed({
    message: code === null ? `HTTP ${status}` : `HTTP ${status} ${code}`,
    permanent: isFinal({ status, code }),
    retryAfterMs: retryAfterMsOf(reply, yield* Clock.currentTimeMillis) ?? 0,
  })
})
