import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Encoding from "effect/Encoding"
import * as Redacted from "effect/Redacted"
import { invalid } from "../../../ports/model/errors.ts"
import { errorBody } from "../../wire/common.ts"
import { endpoint } from "../../wire/endpoint.ts"
import { type Incoming, json, LARGE_BODY } from "../http/message.ts"
import type { Route } from "../http/route.ts"
import { type PostReply, takeInteraction } from "./click.ts"

const MAX_SKEW_SECONDS = 300

const callback = endpoint({
  id: "slackCallback",
  method: "POST",
  path: "/api/slack/callback",
  summary: "Where Slack sends clicks on Approve and Reject, signed with the app's signing secret.",
  access: "public",
})

const encoder = new TextEncoder()
const decoder = new TextDecoder()

const refusal = (message: string) => json(401, errorBody({ code: "invalid_signature", message }))

const isSigned = async (
  secret: Redacted.Redacted,
  incoming: Incoming,
  timestamp: string,
  body: Uint8Array<ArrayBuffer>,
) => {
  const hex = /^v0=([0-9a-f]{64})$/.exec(incoming.header("x-slack-signature") ?? "")?.[1]
  if (hex === undefined) return false
  const signature = new Uint8Array(Either.getOrThrow(Encoding.decodeHex(hex)))
  const hmac = { name: "HMAC", hash: "SHA-256" }
  const key = await crypto.subtle.importKey("raw", encoder.encode(Redacted.value(secret)), hmac, false, ["verify"])
  return crypto.subtle.verify(hmac, key, signature, await new Blob([`v0:${timestamp}:`, body]).arrayBuffer())
}

export const slackRoute = (
  signingSecret: Redacted.Redacted,
  approvers: ReadonlySet<string>,
  post: PostReply,
): Route => ({
  endpoint: callback,
  handle: Effect.fnUntraced(function* (incoming) {
    const body = yield* incoming.bytes(LARGE_BODY)
    const timestamp = incoming.header("x-slack-request-timestamp") ?? ""
    const skewSeconds = Math.abs((yield* Clock.currentTimeMillis) / 1000 - Number(timestamp))
    if (!/^\d+$/.test(timestamp) || skewSeconds > MAX_SKEW_SECONDS)
      return refusal(`x-slack-request-timestamp must be within ${MAX_SKEW_SECONDS} seconds of this server's clock.`)
    if (!(yield* Effect.promise(() => isSigned(signingSecret, incoming, timestamp, body))))
      return refusal("x-slack-signature does not match this body under SLACK_SIGNING_SECRET.")

    const form = new URLSearchParams(decoder.decode(body))
    // Slack's test of our certificate carries no payload.
    if (!form.has("ssl_check")) {
      const payload = yield* Either.try({
        try: (): unknown => JSON.parse(form.get("payload") ?? ""),
        catch: () => invalid("payload", "must be a form field that holds JSON"),
      })
      yield* takeInteraction(approvers, post, payload)
    }
    return { status: 200, headers: {}, body: null }
  }),
})
