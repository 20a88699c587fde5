import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Deployment } from "../../ports/deployment.ts"
import { Forbidden, invalid, notFound } from "../../ports/model/errors.ts"
import { Flag, Keyword, optional, required, Tags, Text } from "../../ports/model/fields.ts"
import type { Notice } from "../../ports/model/journal.ts"
import type { Actor, ApiKey, Role } from "../../ports/model/key.ts"
import { Records } from "../../ports/records.ts"
import { randomHex, sha256 } from "../ledger/digest.ts"
import { type Moment, observe, type Plan, SYSTEM, transact } from "../ledger/transact.ts"
import { blankKey } from "./authenticate.ts"

export const NewKey = Schema.Struct({
  label: required(Text(80), "The name that the owner sees."),
  role: optional(Keyword(["agent", "owner"]), "What the key may do (agent)."),
  user: optional(Schema.NullOr(Text(255)), "The user whose budgets the key's spends count against."),
  tags: optional(Tags, "Tags fixed on every spend of the key. A request cannot override them."),
})

export const KeyPatch = Schema.Struct({
  frozen: optional(Flag, "While true, every spend of the key is blocked."),
  label: optional(Text(80), "The name that the owner sees."),
})

export interface IssuedKey {
  readonly key: ApiKey
  /** Known only now: storage keeps its hash. */
  readonly secret: string
}

export const generateKey = Effect.fnUntraced(function* (
  role: Role,
  details: Pick<ApiKey, "label" | "origin" | "createdAtMs"> & Partial<Pick<ApiKey, "user" | "tags" | "dailyLimit">>,
) {
  const secret = `${role === "owner" ? "sg_owner_" : "sg_live_"}${randomHex(64)}`
  const key = blankKey({ id: `key_${randomHex(16)}`, role, prefix: secret.slice(0, 16), ...details })
  return { key, secret, secretHash: yield* sha256(secret) }
})

const planKey = Effect.fnUntraced(function* (input: typeof NewKey.Type, origin: ApiKey["origin"], { nowMs }: Moment) {
  const details = { label: input.label, user: input.user ?? null, tags: input.tags ?? {}, origin, createdAtMs: nowMs }
  const { key, secret, secretHash } = yield* generateKey(input.role ?? "agent", details)
  const notices: Array<Notice> =
    origin === "recovery" ? [{ type: "owner_key.recovered", key: { id: key.id, label: key.label } }] : []
  const plan: Plan<IssuedKey> = {
    result: { key, secret },
    draft: { event: { type: "key.created", key }, notices, edit: { key, secretHash } },
  }
  return plan
})

export const createKey = (owner: Actor, input: typeof NewKey.Type) =>
  transact(owner, {}, (moment) => planKey(input, "owner", moment))

/** For someone who holds the data folder but no owner key. The owner is notified, in case it was not them. */
export const recoverOwnerKey = (label: string) =>
  transact(SYSTEM, {}, (moment) => planKey({ label, role: "owner" }, "recovery", moment))

/** Every new key moves the settings version, so of two processes that both find none, one makes it. */
const createUnless = (exists: (key: ApiKey) => boolean, input: typeof NewKey.Type, origin: ApiKey["origin"]) =>
  transact(
    SYSTEM,
    {},
    Effect.fnUntraced(function* (moment) {
      const records = yield* Records
      const existing = (yield* records.keys).findLast(exists)
      const plan: Plan<{ readonly key: ApiKey; readonly secret: string | null }> = existing
        ? { result: { key: existing, secret: null } }
        : yield* planKey(input, origin, moment)
      return plan
    }),
  )

/** The secrets that a server's first start shows. Each is null if it was made before, or is not needed. */
export const createFirstKeys = Effect.gen(function* () {
  const { ownerKey } = yield* Deployment
  const isFirstAgent = (key: ApiKey) => key.role === "agent" && key.origin === "first_start"
  const agent = yield* createUnless(isFirstAgent, { label: "first agent" }, "first_start")
  const owner =
    ownerKey === null
      ? yield* createUnless((key) => key.role === "owner", { label: "owner", role: "owner" }, "first_start")
      : null
  return { ownerSecret: owner?.secret ?? null, agentSecret: agent.secret }
})

/** The key that `spendgate mcp` acts as when given none. Once revoked it is not replaced: that would undo the revoking. */
export const defaultAgentKey = Effect.gen(function* () {
  const isDefault = (key: ApiKey) => key.role === "agent" && (key.origin === "first_start" || key.origin === "stdio")
  const { key } = yield* createUnless(isDefault, { label: "local agent" }, "stdio")
  if (key.revokedAtMs === null) return key
  return yield* new Forbidden({
    message: "This data folder's default agent key is revoked. Set SPENDGATE_API_KEY to another.",
  })
})

export const editKey = (actor: Actor, id: string, edit: (key: ApiKey, nowMs: number) => ApiKey) =>
  transact(actor, { keyId: id }, ({ standing: { key: before }, nowMs }) => {
    if (before === null || before.role === "free") return Effect.fail(notFound("key", id))
    const key = edit(before, nowMs)
    if (JSON.stringify(key) === JSON.stringify(before)) return Effect.succeed<Plan<ApiKey>>({ result: key })
    const type = key.revokedAtMs === before.revokedAtMs ? "key.updated" : "key.revoked"
    const notices: Array<Notice> =
      key.frozen === before.frozen ? [] : [{ type: "freeze.set", frozen: key.frozen, key: { id, label: key.label } }]
    return Effect.succeed<Plan<ApiKey>>({ result: key, draft: { event: { type, key }, notices, edit: { key } } })
  })

export const updateKey = Effect.fnUntraced(function* (owner: Actor, id: string, patch: typeof KeyPatch.Type) {
  if (patch.frozen && (yield* observe({ keyId: id })).standing.key?.role === "owner") {
    return yield* invalid("frozen", "only applies to an agent key; revoke an owner key instead")
  }
  return yield* editKey(owner, id, (key) => ({
    ...key,
    frozen: patch.frozen ?? key.frozen,
    label: patch.label ?? key.label,
  }))
})

export const revokeKey = (owner: Actor, id: string) =>
  editKey(owner, id, (key, nowMs) => ({ ...key, revokedAtMs: key.revokedAtMs ?? nowMs }))
