import * as Either from "effect/Either"
import * as Encoding from "effect/Encoding"
import type { Route } from "../../adapters/inbound/http/route.ts"
import { slackRoute } from "../../adapters/inbound/slack/route.ts"
import { slackChannel } from "../../adapters/outbound/notify/slack-channel.ts"
import { webhookChannel } from "../../adapters/outbound/notify/webhook.ts"
import type { DeploymentSettings } from "../../ports/deployment.ts"
import type { Channel } from "../../ports/notifier.ts"
import { type Env, SetupError, secretSetting, setting, urlSetting } from "./env.ts"

const MIN_KEY_BYTES = 16

/** Checked, but kept as typed: to a receiver, a trailing slash can be another route. */
const endpointSetting = (env: Env, name: string) => urlSetting(env, name) && setting(env, name)

/** Ids only, since anyone can take another's display name. In lower case, only a digit tells an id from a name. */
export const slackApproversFrom = (env: Env): ReadonlySet<string> => {
  const entries = setting(env, "SLACK_APPROVERS")?.match(/[^\s,;]+/g) ?? []
  return new Set(
    entries.map((entry, index) => {
      const id = entry.replace(/^<?@|>$/g, "")
      if (/^[UW][A-Z\d]{2,}$/.test(/\d/.test(id) ? id.toUpperCase() : id)) return id.toUpperCase()
      throw new SetupError(
        `SLACK_APPROVERS must list member IDs such as U012AB3CD, and entry ${index + 1} is not one. In Slack, open the person's profile and choose "Copy member ID".`,
      )
    }),
  )
}

/** Null on a Worker, which cannot keep a socket open. */
export const slackAppTokenFrom = (env: Env): string | null => {
  if (globalThis.navigator?.userAgent === "Cloudflare-Workers") return null
  const token = secretSetting(env, "SLACK_APP_TOKEN")
  if (token === null || token.startsWith("xapp-")) return token
  throw new SetupError("SLACK_APP_TOKEN must be an app-level token, which starts with xapp-.")
}

const webhookKey = (env: Env): Uint8Array => {
  const secret = secretSetting(env, "WEBHOOK_SECRET") ?? ""
  const key = Either.getOrNull(Encoding.decodeBase64(secret.replace(/^whsec_/, "")))
  if (key !== null && key.length >= MIN_KEY_BYTES) return key
  throw new SetupError(
    `WEBHOOK_URL needs a WEBHOOK_SECRET of ${MIN_KEY_BYTES} bytes or more in base64. \`echo whsec_$(openssl rand -base64 32)\` makes one.`,
  )
}

export const channelsFrom = (env: Env, { publicUrl }: DeploymentSettings): ReadonlyArray<Channel> => {
  const slackUrl = endpointSetting(env, "SLACK_WEBHOOK_URL")
  const webhookUrl = endpointSetting(env, "WEBHOOK_URL")
  const reachable = (slackAppTokenFrom(env) ?? secretSetting(env, "SLACK_SIGNING_SECRET")) !== null
  const clickable = slackApproversFrom(env).size > 0 && reachable
  return [
    ...(slackUrl === null ? [] : [slackChannel(slackUrl, { publicUrl, clickable })]),
    ...(webhookUrl === null ? [] : [webhookChannel({ url: webhookUrl, key: webhookKey(env), publicUrl })]),
  ]
}

export const slackRoutesFrom = (env: Env, _deployment: DeploymentSettings): ReadonlyArray<Route> => {
  const signingSecret = secretSetting(env, "SLACK_SIGNING_SECRET")
  return signingSecret === null ? [] : [slackRoute(signingSecret, slackApproversFrom(env))]
}
