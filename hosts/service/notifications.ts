import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { slackRoute } from "../../adapters/inbound/slack/route.ts"
import { postToSlack, slackChannel } from "../../adapters/outbound/notify/slack-channel.ts"
import { KEY_RULE, signingKey, webhookChannel } from "../../adapters/outbound/notify/webhook.ts"
import { anyoneDecidesInSlack } from "../../core/access/sign-in.ts"
import { routed } from "../../core/notify/teams.ts"
import { Deployment } from "../../ports/deployment.ts"
import { Notifier } from "../../ports/notifier.ts"
import { Records } from "../../ports/records.ts"
import { checked, type Env, endpoint, invalid, requiring, secret, text } from "./setting.ts"
import { teamAddresses } from "./team-notices.ts"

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

const webhookKey = Config.mapOrFail(secret("WEBHOOK_SECRET"), (typed) =>
  Either.fromNullable(typed && signingKey(Redacted.value(typed)), () =>
    invalid(`WEBHOOK_URL needs a WEBHOOK_SECRET ${KEY_RULE}.`),
  ),
)

/** Throws `SetupError`. */
export const notifierFrom = (env: Env) => {
  const teams = teamAddresses(env)
  return Layer.effect(
    Notifier,
    Effect.gen(function* () {
      const { publicUrl } = yield* Deployment
      const slackUrl = yield* endpoint("SLACK_WEBHOOK_URL")
      const url = yield* endpoint("WEBHOOK_URL")
      const reachable = ((yield* slackAppToken) ?? (yield* signingSecret)) !== null
      const anyoneDecides = Effect.provideService(anyoneDecidesInSlack(yield* slackApprovers), Records, yield* Records)
      const toSlack = (address: string) =>
        slackChannel(address, publicUrl, reachable ? anyoneDecides : Effect.succeed(false))
      const slack = routed(
        slackUrl === null ? null : toSlack(slackUrl),
        teams.flatMap(({ tag, slack }) => (slack === undefined ? [] : [{ tag, channel: toSlack(slack) }])),
      )
      const webhook = routed(
        url === null ? null : webhookChannel({ url, key: yield* webhookKey, publicUrl }),
        teams.flatMap(({ tag, webhook }) =>
          webhook ? [{ tag, channel: webhookChannel({ ...webhook, publicUrl }) }] : [],
        ),
      )
      return { channels: [...slack, ...webhook] }
    }),
  )
}

export const slackRoutes = Effect.zipWith(signingSecret, slackApprovers, (secret, approvers) =>
  secret === null ? [] : [slackRoute(secret, approvers, postToSlack)],
)
