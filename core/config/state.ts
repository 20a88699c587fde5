import * as Hash from "effect/Hash"
import type { Budget, BudgetPolicy, EntityType, Interval, Unnamed } from "../../ports/model/budget.ts"
import type { Tags } from "../../ports/model/fields.ts"
import type { ApiKey, Role } from "../../ports/model/key.ts"
import { toMicros, toUsd } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import { blankKey } from "../access/authenticate.ts"
import { alertPercentsOf } from "../budgets/alerts.ts"
import { canonicalJson } from "../ledger/digest.ts"
import { isoTimeOrNull } from "../ledger/time.ts"

/** A file is applied from outside, so the deployment is known in the fields of the REST API, and in dollars. */
export interface BudgetSettings {
  readonly name: string | null
  readonly entity_type: EntityType
  readonly entity_id: string
  readonly limit: number
  readonly reset_interval: Interval | null
  readonly time_zone: string
  readonly policy: BudgetPolicy
  readonly entity_limits: Readonly<Record<string, number>>
  readonly unnamed: Unnamed | null
  readonly alert_at: ReadonlyArray<number>
}

export const BUDGET_FIELDS = [
  "name",
  "entity_type",
  "entity_id",
  "limit",
  "reset_interval",
  "time_zone",
  "policy",
  "entity_limits",
  "unnamed",
  "alert_at",
] as const

export interface KeySettings {
  readonly label: string | null
  readonly role: Role
  readonly user: string | null
  readonly tags: Tags
  readonly expires_at: string | null
  readonly max_amount: number | null
  readonly email: string | null
  readonly subject: string | null
  readonly slack_id: string | null
  readonly reads: "all" | "own"
  readonly mode: "enforce" | "observe"
}

export const IDENTITY_FIELDS = ["email", "subject", "slack_id"] as const

export const KEY_FIELDS = [
  "label",
  "role",
  "user",
  "tags",
  "expires_at",
  "max_amount",
  ...IDENTITY_FIELDS,
  "reads",
  "mode",
] as const

export interface StoredKey extends KeySettings {
  readonly id: string
  readonly prefix: string
  readonly revoked_at: string | null
  readonly old_secret_expires_at: string | null
}

export interface Deployed {
  readonly policy: Policy
  readonly budgets: ReadonlyArray<BudgetSettings & { readonly id: string }>
  /** Revoked ones too. */
  readonly keys: ReadonlyArray<StoredKey>
}

/** One budget or key as it is, and as it should be. One that is yet to be made has a provisional id. */
export interface Pair<A> {
  readonly id: string
  readonly before: A | null
  readonly after: A | null
}

export const same = (a: unknown, b: unknown): boolean => canonicalJson(a) === canonicalJson(b)

export const differing = <A, F extends keyof A>(fields: ReadonlyArray<F>, a: A, b: A): ReadonlyArray<F> =>
  fields.filter((field) => !same(a[field], b[field]))

export const picked = <A, F extends keyof A>(from: A, fields: ReadonlyArray<F>) =>
  Object.fromEntries(fields.map((field) => [field, from[field]])) as Pick<A, F>

/** What a run makes for its own use is named so, and the run after an interrupted one knows it by that. */
export const IN_PROGRESS = "apply in progress"

export const isTemporary = (name: string | null): boolean => name?.toLowerCase().startsWith(IN_PROGRESS) ?? false

/** The label of a key whose limits are not all in place, and whose secret nobody has seen. */
export const unissuedLabel = (label: string): string =>
  `${IN_PROGRESS} ${(Hash.string(label) >>> 0).toString(36)}: ${[...label].slice(0, 24).join("")}`.trim()

export const asBudget = (id: string, settings: BudgetSettings): Budget => ({
  id,
  entityType: settings.entity_type,
  entityId: settings.entity_id,
  limitMicros: toMicros(settings.limit, "floor"),
  resetInterval: settings.reset_interval,
  timeZone: settings.time_zone,
  policy: settings.policy,
  unnamed: settings.unnamed ?? undefined,
  createdAtMs: 0,
  updatedAtMs: 0,
})

export const usualAlerts = (settings: BudgetSettings) =>
  alertPercentsOf({ budget: asBudget("", settings), limitMicros: 1 })

export const emptyKey = (id: string, role: Role): ApiKey =>
  blankKey({ id, role, prefix: "", label: null, origin: "owner", createdAtMs: 0 })

/** As much of a key as the checks and the warnings read. */
export const asKey = (id: string, settings: KeySettings): ApiKey => ({
  ...emptyKey(id, settings.role),
  ...picked(settings, ["label", "user", "tags"]),
  expiresAtMs: settings.expires_at === null ? undefined : Date.parse(settings.expires_at),
  email: settings.email ?? undefined,
  subject: settings.subject ?? undefined,
  slackId: settings.slack_id ?? undefined,
})

export const keySettingsOf = (key: ApiKey): KeySettings => ({
  ...picked(key, ["label", "role", "user", "tags"]),
  expires_at: isoTimeOrNull(key.expiresAtMs ?? null),
  max_amount: key.maxAmountMicros === undefined ? null : toUsd(key.maxAmountMicros),
  email: key.email ?? null,
  subject: key.subject ?? null,
  slack_id: key.slackId ?? null,
  reads: key.reads ?? "all",
  mode: key.mode ?? "enforce",
})
