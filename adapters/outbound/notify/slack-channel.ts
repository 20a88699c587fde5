import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Hash from "effect/Hash"
import type { Channel } from "../../../ports/notifier.ts"
import { slackMessage } from "../../wire/slack/message.ts"
import { postJson, type Refusal } from "./post.ts"

/** Codes that blame the webhook, its channel or its workspace, whatever status they come with. */
const ENDPOINT_FAULT = /token|service|team|channel|hooks|user_not_found|prohibited/

const isFinal = ({ status, code }: Refusal) => (status === 400 || status === 413) && !ENDPOINT_FAULT.test(code ?? "")

export const postToSlack = (url: string, message: object) => postJson(url, JSON.stringify(message), isFinal)

/** `takesClicks` is asked for each request, since keys gain and lose Slack ids while the server runs. */
export const slackChannel = (
  webhookUrl: string,
  publicUrl: string | null,
  takesClicks: Effect.Effect<boolean>,
): Channel => ({
  name: `slack:${Hash.string(webhookUrl) >>> 0}`,
  // Slack asks for at most one message a second.
  paceMs: 1000,
  send: Effect.fnUntraced(function* (delivery) {
    const clickable = delivery.notice.type === "action.created" && (yield* takesClicks)
    yield* postToSlack(webhookUrl, slackMessage(delivery, { publicUrl, clickable }, yield* Clock.currentTimeMillis))
  }),
})
