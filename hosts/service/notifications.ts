import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Encoding from "effect/Encoding"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { slackRoute } from "../../adapters/inbound/slack/route.ts"
import { postToSlack, slackChannel } from "../../adapters/outbound/notify/slack-channel.ts"
import { webhookChannel } from "../../adapters/outbound/notify/webhook.ts"
import { readUrl } from "../../adapters/wire/url.ts"
import { Deployment } from "../../ports/deployment.ts"
import { Notifier } from "../../ports/notifier.ts"
import { checked, invalid, requiring, secret, text } from "./setting.ts"

const MIN_KEY_BYTES = 16

/** Checked, but kept as typed: to a receiver, a trailing slash can be another route. */
const endpoint = (name: string) => checked(text(name), (typed) => Either.map(readUrl(name, typed), () => typed))

/** Ids only, since anyone can take another's display name. In lower case, only a digit tells an id from a name. */
const memberId = (entry: string, index: number) => {
  const id = entry.replace(/^<?@|>$/g, "")
  if (/^[UW][A-Z\d]{2,}$/.test(/\d/.test(id) ? id.toUpperCase() : id)) return Either.right(id.toUpperCase())
  return Either.left(
    `SLACK_APPROVERS must list member IDs such as U012AB3CD, and entry ${index + 1} is not one. In Slack, open the person's profile and choose "Copy member ID".`,
  )
}

export const slackApprovers = Config.map(
  checked(text("SLACK_APPROVERS"), (list) => Either.all((list.match(/[^\s,;]+/g) ?? []).map(memberId))),
  (ids) => new Set(ids),
)

/** Null on a Worker, which cannot keep a socket open. */
export const slackAppToken =
  globalThis.navigator?.userAgent === "Cloudflare-Workers"
    ? Config.succeed(null)
    : requiring(
        secret("SLACK_APP_TOKEN"),
        (token) => Redacted.value(token).startsWith("xapp-"),
        "SLACK_APP_TOKEN must be an app-level token, which starts with xapp-.",
      )

const signingSecret = secret("SLACK_SIGNING_SECRET")

const webhookKey = Config.mapOrFail(secret("WEBHOOK_SECRET"), (typed) => {
  const key = typed && Either.getOrNull(Encoding.decodeBase64(Redacted.value(typed).replace(/^whsec_/, "")))
  if (key !== null && key.length >= MIN_KEY_BYTES) return Either.right(Redacted.make(key))
  return Either.left(
    invalid(
      `WEBHOOK_URL needs a WEBHOOK_SECRET of ${MIN_KEY_BYTES} bytes or more in base64. \`echo whsec_$(openssl rand -base64 32)\` makes one.`,
    ),
  )
})

export const notifier = Layer.effect(
  Notifier,
  Effect.gen(function* () {
    const { publicUrl } = yield* Deployment
    const slackUrl = yield* endpoint("SLACK_WEBHOOK_URL")
    const url = yield* endpoint("WEBHOOK_URL")
    const reachable = ((yield* slackAppToken) ?? (yield* signingSecret)) !== null
    const clickable = (yield* slackApprovers).size > 0 && reachable
    const slack = slackUrl === null ? [] : [slackChannel(slackUrl, { publicUrl, clickable })]
    const webhook = url === null ? [] : [webhookChannel({ url, key: yield* webhookKey, publicUrl })]
    return { channels: [...slack, ...webhook] }
  }),
)

export const slackRoutes = Effect.zipWith(signingSecret, slackApprovers, (secret, approvers) =>
  secret === null ? [] : [slackRoute(secret, approvers, postToSlack)],
)
