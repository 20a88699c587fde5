import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { LimitReached, NotFound } from "../../../ports/model/errors.ts"
import { field, isRecord, optional, required } from "../../../ports/model/fields.ts"
import type { Caller } from "../../../ports/model/key.ts"
import type { PageQuery } from "../../../ports/model/page.ts"
import { parser } from "../../../ports/model/parser.ts"
import { Waitlist } from "../../../ports/quotas.ts"
import { can } from "../../access/authority.ts"
import { isDomain } from "../merchant.ts"
import { Label } from "./free-keys.ts"
import { counterFor } from "./quota.ts"

const SIGNUPS_PER_DAY = 10

export const Email = field(Schema.String, "must be an email address, such as name@example.com", (text) => {
  // A phone types an apostrophe curly.
  const email = text.trim().toLowerCase().replaceAll("’", "'")
  if (email.length > 254 || email.includes("..")) return undefined
  const domain = /^[a-z0-9](?:[a-z0-9._%+'-]{0,62}[a-z0-9])?@(.*\.[a-z]{2,63})$/.exec(email)?.[1]
  return domain !== undefined && isDomain(domain) ? email : undefined
})

export const SignupBody = Schema.Struct({
  email: required(Email, "Where you can be reached."),
  source: optional(Schema.NullOr(Label(64)), "The page that the signup came from."),
})

const parseSignup = parser(SignupBody, { unknownFields: "ignore", code: (name) => `invalid_${String(name)}` })

/** True if the address is new. A bot that fills in the hidden `hp_field` is told what anyone already listed is. */
export const joinWaitlist = Effect.fnUntraced(function* (address: string | null, input: unknown) {
  const body = isRecord(input) ? input : {}
  const trap = body.hp_field
  if (trap !== undefined && !(typeof trap === "string" && trap.trim() === "")) return false
  const { email, source } = yield* parseSignup(body)
  const atMs = yield* Clock.currentTimeMillis
  const sender = yield* counterFor("waitlist", address, atMs)
  const outcome = yield* (yield* Waitlist).join(sender, SIGNUPS_PER_DAY, { email, source: source || null, atMs })
  if (outcome !== "capped") return outcome === "added"
  return yield* new LimitReached({
    code: "waitlist_rate_limit",
    message: "Too many signups from this address today. Try again tomorrow.",
  })
})

export const listWaitlist = Effect.fnUntraced(function* (who: Caller, query: PageQuery) {
  yield* can(who, "configure")
  return yield* (yield* Waitlist).list(query)
})

/** It is not journalled, since the journal would keep the address that someone asked to have removed. */
export const leaveWaitlist = Effect.fnUntraced(function* (who: Caller, email: string) {
  yield* can(who, "configure")
  if (!(yield* (yield* Waitlist).remove(email)))
    return yield* new NotFound({ code: "not_found", message: "That address is not on the waitlist." })
})
