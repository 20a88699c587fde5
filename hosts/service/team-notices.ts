import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { KEY_RULE, signingKey } from "../../adapters/outbound/notify/webhook.ts"
import { readUrl } from "../../adapters/wire/url.ts"
import { canonicalEntityId } from "../../core/budgets/labels.ts"
import { namesSeveralTags } from "../../ports/model/conditions.ts"
import { isRecord, optional, TAG_KEY, Text } from "../../ports/model/fields.ts"
import { problemsOf } from "../../ports/model/parser.ts"
import type { Env } from "./setting.ts"
import { settingDocument } from "./upstreams-file.ts"

const Addresses = Schema.Struct({
  slack: optional(Text(2048), "An incoming webhook."),
  webhook: optional(Text(2048), "The team's own receiver."),
  webhook_secret: optional(Text(1024), "What signs its events."),
})

const readAddresses = problemsOf(Addresses, "error")

/** By tag: where `SPENDGATE_TEAM_NOTICES` sends its notices. Throws `SetupError`. */
export const teamAddresses = (env: Env) => {
  const { value, refuse } = settingDocument(env, "SPENDGATE_TEAM_NOTICES")
  if (!isRecord(value)) return refuse([], "must map tags, such as team=ml, to their addresses")
  const seen = new Set<string>()
  return Object.entries(value).map(([typed, entry]) => {
    const tag = canonicalEntityId("tag", typed)
    const [, name = "", wanted] = /^([^=]*)=(.+)$/.exec(tag) ?? []
    if (!TAG_KEY.test(name) || wanted === "*" || namesSeveralTags(tag))
      refuse([typed], "must be one tag with its value, such as team=ml")
    if (seen.has(tag)) refuse([typed], "is listed twice")
    seen.add(tag)
    const given = Either.getOrElse(readAddresses(entry), ({ path, rule }) => refuse([typed, ...path], rule))
    if (given.slack === undefined && given.webhook === undefined) refuse([typed], "needs a slack or a webhook address")
    for (const field of ["slack", "webhook"] as const) {
      const address = given[field]
      if (address !== undefined && Either.isLeft(readUrl(field, address)))
        refuse([typed, field], "must be a URL that starts with http:// or https://, with no user name or password")
    }
    const { slack, webhook: url, webhook_secret: secret } = given
    if (url === undefined) return { tag, slack, webhook: undefined }
    const key = signingKey(secret) ?? refuse([typed, "webhook"], `needs a webhook_secret ${KEY_RULE}`)
    return { tag, slack, webhook: { url, key } }
  })
}
