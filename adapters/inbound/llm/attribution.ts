import * as Either from "effect/Either"
import * as Option from "effect/Option"
import { attribute, NO_ATTRIBUTION } from "../../../core/budgets/labels.ts"
import { type InvalidInput, invalid } from "../../../ports/model/errors.ts"
import { isRecord, storable, TAG_KEY, type Tags } from "../../../ports/model/fields.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import type { Attribution } from "../../../ports/model/spend.ts"
import type { Incoming } from "../http/message.ts"
import { parentOf } from "../http/watch.ts"

/** NullSpend's, Claude Code's, and Codex's under its present and its former name. */
const SESSION_HEADERS = ["x-nullspend-session", "x-claude-code-session-id", "session-id", "session_id"]

const CUSTOMER = "x-nullspend-customer"
const TAGS = "x-nullspend-tags"

/** workerd has already replaced such bytes, so the name would miss its budget and could be taken for another's. */
const NOT_UTF8 = `must be UTF-8. From JavaScript, put the name in ${TAGS} with JSON's \\u escapes`

const MAX_TAGS = 10
const MAX_LENGTH = 256

/** As JSON would escape it, since a header holds only ASCII. */
export const headerSafe = (text: string): string =>
  text.replace(/[^ -~]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`)

const strictUtf8 = new TextDecoder("utf-8", { fatal: true })
const fromLatin1 = Option.liftThrowable((text: string) =>
  strictUtf8.decode(Uint8Array.from(text, (character) => character.charCodeAt(0))),
)

/** Node reads a header's bytes as Latin-1 and workerd as UTF-8. One tag must find the same budget on both. */
const textHeader = (incoming: Incoming, name: string): string | null => {
  const value = incoming.header(name) ?? ""
  const undecoded = /[\x80-\xff]/.test(value) && !/[\u0100-\uffff]/.test(value)
  return (undecoded ? Option.getOrElse(fromLatin1(value), () => value) : value).trim() || null
}

const isTag = (entry: [string, unknown]): entry is [string, string] => {
  const [key, value] = entry
  const validValue = typeof value === "string" && value.length <= MAX_LENGTH && !value.includes("\0")
  return validValue && TAG_KEY.test(key) && !key.startsWith("_ns_")
}

const tagsIn = (header: string | null): { tags: Tags; dropped: boolean; customer?: unknown } => {
  const value: unknown = header === null ? {} : Option.getOrNull(Option.liftThrowable(JSON.parse)(header))
  if (!isRecord(value)) return { tags: {}, dropped: true }
  const entries = Object.entries(value)
  const kept = entries.filter(isTag).slice(0, MAX_TAGS)
  return {
    tags: Object.fromEntries(kept.map(([key, text]) => [key, text.trim().toWellFormed()])),
    dropped: kept.length < entries.length,
    customer: value.customer,
  }
}

/** NullSpend's Python SDK leaves the last hyphen out of these two headers. */
const idHeader = (incoming: Incoming, kind: "trace" | "action") =>
  (incoming.header(`x-nullspend-${kind}-id`) ?? incoming.header(`x-nullspend-${kind}id`) ?? "").toLowerCase()

/** The action that the caller says this call is for. It only labels the cost, and approves nothing. */
export const actionIdOf = (incoming: Incoming): string | undefined =>
  /^ns_act_[\da-f-]{36}$/.exec(idHeader(incoming, "action"))?.[0]

export const traceIdOf = (incoming: Incoming, ours?: string): string =>
  parentOf(incoming)?.traceId ??
  /^[\da-f]{32}$/.exec(idHeader(incoming, "trace"))?.[0] ??
  ours ??
  crypto.randomUUID().replaceAll("-", "")

interface Labelled {
  readonly attribution: Pick<Attribution, "sessionId" | "customer" | "tags">
  /** Tells the caller what was made of its headers. */
  readonly echo: Record<string, string>
}

export const attributionOf = (incoming: Incoming, agent: ApiKey): Either.Either<Labelled, InvalidInput> => {
  const sessionHeader = SESSION_HEADERS.find((name) => textHeader(incoming, name) !== null)
  const sessionId = sessionHeader === undefined ? null : textHeader(incoming, sessionHeader)
  if (sessionId !== null && sessionId.length > MAX_LENGTH)
    return Either.left(invalid(String(sessionHeader), `must be at most ${MAX_LENGTH} characters`, "bad_request"))

  const garbled = [CUSTOMER, TAGS].find((name) => textHeader(incoming, name)?.includes("\uFFFD"))
  if (garbled !== undefined) return Either.left(invalid(garbled, NOT_UTF8, "bad_request"))

  const given = tagsIn(textHeader(incoming, TAGS))
  const named = textHeader(incoming, CUSTOMER)
  const tagged = typeof given.customer === "string" ? given.customer.trim() : ""
  // A customer is never dropped as a bad tag is, since that would let the call past that customer's budget.
  for (const [where, name] of Object.entries({ [CUSTOMER]: named ?? "", [`${TAGS}.customer`]: tagged }))
    if (name.length > MAX_LENGTH)
      return Either.left(invalid(where, `must be at most ${MAX_LENGTH} characters`, "bad_request"))
  const customer = storable(named ?? tagged) || null
  const attribution = { sessionId, customer, tags: customer === null ? given.tags : { ...given.tags, customer } }

  const { tags } = attribute(agent, { ...NO_ATTRIBUTION, ...attribution }, null)
  const echo: Record<string, string> = {}
  if (sessionId !== null) echo["X-NullSpend-Session"] = headerSafe(sessionId)
  if (Object.keys(tags).length > 0) echo["X-NullSpend-Effective-Tags"] = headerSafe(JSON.stringify(tags))
  if (given.dropped) echo["X-NullSpend-Warning"] = "invalid_tags"
  return Either.right({ attribution, echo })
}
