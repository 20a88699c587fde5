import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { CONFIGURED_OWNER } from "../../../core/access/authenticate.ts"
import { randomHex, sha256 } from "../../../core/ledger/digest.ts"
import { oncePer } from "../../../core/ledger/memo.ts"
import { HOUR_MS } from "../../../core/ledger/time.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { Unauthorized } from "../../../ports/model/errors.ts"
import { Records } from "../../../ports/records.ts"
import { liveOwner } from "../http/session.ts"

/** By the token's hash. Kept in the process that printed the link, so a link in an old log is dead. */
const ticketsIn = oncePer((_: Records["Type"]) => new Map<string, { keyId: string; expiresAtMs: number }>())

/** Null if there is no owner key to sign in as. */
export const issueToken = Effect.gen(function* () {
  const records = yield* Records
  const owner =
    (yield* Deployment).ownerKey === null
      ? (yield* records.keys).findLast(({ role, revokedAtMs }) => role === "owner" && revokedAtMs === null)
      : CONFIGURED_OWNER
  if (owner === undefined) return null
  const token = randomHex(48)
  const expiresAtMs = (yield* Clock.currentTimeMillis) + HOUR_MS
  ticketsIn(records).set(yield* sha256(token), { keyId: owner.id, expiresAtMs })
  return token
})

export const redeemToken = Effect.fnUntraced(function* (token: string) {
  const tickets = ticketsIn(yield* Records)
  const hash = yield* sha256(token)
  const ticket = tickets.get(hash)
  tickets.delete(hash)
  const owner = ticket && ticket.expiresAtMs > (yield* Clock.currentTimeMillis) && (yield* liveOwner(ticket.keyId))
  if (owner) return owner
  return yield* new Unauthorized({
    code: "invalid_api_key",
    message: "This sign-in link has been used, or has expired. Sign in with an owner key instead.",
  })
})
