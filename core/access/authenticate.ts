import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { Deployment } from "../../ports/deployment.ts"
import type { Standing } from "../../ports/ledger.ts"
import { Forbidden, Unauthorized } from "../../ports/model/errors.ts"
import type { ApiKey, Role } from "../../ports/model/key.ts"
import { Records } from "../../ports/records.ts"
import { sameSecret, sha256 } from "../ledger/digest.ts"
import { oncePer, remember } from "../ledger/memo.ts"

export const blankKey = (key: Pick<ApiKey, "id" | "role" | "prefix" | "label" | "origin" | "createdAtMs">): ApiKey => ({
  user: null,
  tags: {},
  frozen: false,
  allowedWallets: null,
  dailyLimit: null,
  revokedAtMs: null,
  ...key,
})

/** Whoever presents SPENDGATE_OWNER_KEY. It is in no table, so only the operator can withdraw it. */
export const CONFIGURED_OWNER = blankKey({
  id: "owner",
  role: "owner",
  prefix: "",
  label: "owner",
  origin: "owner",
  createdAtMs: 0,
})

const badKey = (message = "The API key is not on record, or has been revoked.") =>
  new Unauthorized({ code: "invalid_api_key", message })

const live = (key: ApiKey | null): Either.Either<ApiKey, Unauthorized> =>
  key === null || key.revokedAtMs !== null ? Either.left(badKey()) : Either.right(key)

export const authenticate = Effect.fnUntraced(function* (secret: string) {
  const { ownerKey } = yield* Deployment
  if (ownerKey !== null && (yield* sameSecret(secret, ownerKey))) return CONFIGURED_OWNER
  if (secret.startsWith("sk-"))
    return yield* badKey("That is a model provider's key. Send a SpendGate key, which starts with sg_live_.")
  if (!/^sg_(live|owner)_[0-9a-f]{64}$/.test(secret)) return yield* badKey()
  const records = yield* Records
  return yield* live(yield* records.keyByHash(yield* sha256(secret)))
})

const agentsSeenBy = oncePer((_: Records["Type"]) => new Map<string, ApiKey>())

/**
 * Like `authenticate`, but with no read for an agent key seen before. The answer may be stale, so it is only for use
 * cases that read the key again in their own snapshot, through `currentAgent`.
 */
export const recognise = Effect.fnUntraced(function* (secret: string) {
  const seen = agentsSeenBy(yield* Records)
  const key = seen.get(secret) ?? (yield* authenticate(secret))
  return key.role === "agent" ? remember(seen, secret, key) : key
})

const WHO: Readonly<Record<Role, string>> = {
  free: "A free key only scores",
  agent: "An agent key cannot decide or configure",
  owner: "An owner key cannot spend or propose",
}

export const requireRole = (
  key: ApiKey | null,
  role: "agent" | "owner",
): Either.Either<ApiKey, Unauthorized | Forbidden> => {
  if (key === null) {
    const message = `This needs an ${role} key. Send it as "Authorization: Bearer <key>".`
    return Either.left(new Unauthorized({ code: "api_key_required", message }))
  }
  if (key.role === role) return Either.right(key)
  return Either.left(new Forbidden({ message: `${WHO[key.role]}. This needs an ${role} key.` }))
}

/** The key as the snapshot has it, so that revoking holds from the next request. */
export const currentAgent = (standing: Standing): Either.Either<ApiKey, Unauthorized | Forbidden> =>
  Either.flatMap(live(standing.key), (key) => requireRole(key, "agent"))
