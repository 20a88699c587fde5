import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { Deployment, type DeploymentSettings } from "../../../ports/deployment.ts"
import { Unauthorized } from "../../../ports/model/errors.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { type QuotaKey, Quotas, type QuotaUse } from "../../../ports/quotas.ts"
import { Records } from "../../../ports/records.ts"
import { hmac, sameSecret } from "../../ledger/digest.ts"
import { oncePer, remember } from "../../ledger/memo.ts"
import { nextUtcMidnight, utcDay } from "../../ledger/time.ts"

/** Someone using the public service. */
export interface Visitor {
  readonly key: ApiKey | null
  /** As far as the host can vouch for it. */
  readonly address: string | null
  readonly bundleSecret?: string | undefined
  readonly bundleClient?: string | undefined
}

/** Whose daily count a visitor draws on, and how large it is. */
export interface Meter {
  readonly subject: "api_key" | "bundle" | "anonymous"
  readonly tier: "free" | "bundle" | "anonymous" | "unmetered"
  readonly key: ApiKey | null
  /** Null for keys that an owner made. */
  readonly limit: number | null
  readonly counter: QuotaKey
  readonly nowMs: number
  readonly resetsAtMs: number
}

export type Quota = Meter & QuotaUse

const pseudonymsIn = oncePer((_: Records["Type"]) => new Map<string, string>())

/** Keyed, since there are few enough IPv4 addresses to hash them all; and by day, so that days cannot be linked. */
export const counterFor = Effect.fnUntraced(function* (
  purpose: "score" | "mint" | "waitlist",
  who: string | null,
  nowMs: number,
) {
  const records = yield* Records
  const day = utcDay(nowMs)
  const name = `${purpose}\n${day}\n${who}`
  const known = pseudonymsIn(records).get(name)
  if (known !== undefined) return { day, subject: known }
  // The owner key is preferred because it is not in the database, and costs no read.
  const secret = (yield* Deployment).ownerKey ?? (yield* records.secret)
  const counter: QuotaKey = {
    day,
    subject: remember(pseudonymsIn(records), name, (yield* hmac(secret, name)).slice(0, 32)),
  }
  return counter
})

/** The client that the Toolweather bundle's proxy vouches for. Anything amiss makes the visitor anonymous. */
export const bundleClientOf = Effect.fnUntraced(function* ({ bundleSecret, bundleClient }: Visitor) {
  const expected = (yield* Deployment).bundleSecret
  const [, prefix = "", digits] = /^(anon:)?([0-9a-f]{16,})$/.exec(bundleClient?.trim().toLowerCase() ?? "") ?? []
  if (expected === null || bundleSecret === undefined || digits === undefined) return null
  return (yield* sameSecret(bundleSecret, expected))
    ? { id: `bundle ${prefix}${digits.slice(0, 128)}`, anonymous: prefix !== "" }
    : null
})

/** An internal deployment serves only the keys that its owners made. */
export const admit = ({ internal }: DeploymentSettings, key: ApiKey | null): Either.Either<void, Unauthorized> =>
  internal && (key === null || key.role === "free")
    ? Either.left(
        new Unauthorized({
          code: key === null ? "api_key_required" : "invalid_api_key",
          message:
            'This SpendGate is not open to the public. Send a key from its owner, as "Authorization: Bearer <key>".',
        }),
      )
    : Either.void

export const meterOf = Effect.fnUntraced(function* (visitor: Visitor) {
  const deployment = yield* Deployment
  yield* admit(deployment, visitor.key)
  const { anonymousDailyLimit, keyDailyLimit } = deployment
  const nowMs = yield* Clock.currentTimeMillis
  const { key } = visitor
  const meter = (subject: Meter["subject"], tier: Meter["tier"], limit: number | null, counter: QuotaKey): Meter => ({
    subject,
    tier,
    key,
    limit,
    counter,
    nowMs,
    resetsAtMs: nextUtcMidnight(nowMs),
  })
  if (key !== null)
    return meter("api_key", key.role === "free" ? "free" : "unmetered", key.dailyLimit, {
      subject: key.id,
      day: utcDay(nowMs),
    })
  const bundle = visitor.bundleSecret === undefined ? null : yield* bundleClientOf(visitor)
  const counter = yield* counterFor("score", bundle?.id ?? visitor.address, nowMs)
  if (bundle === null) return meter("anonymous", "anonymous", anonymousDailyLimit, counter)
  return meter("bundle", "bundle", bundle.anonymous ? anonymousDailyLimit : keyDailyLimit, counter)
})

export const quotaOf = (
  { subject, tier, key, limit, counter, nowMs, resetsAtMs }: Meter,
  { used, paid }: QuotaUse,
): Quota => ({ subject, tier, key, limit, counter, nowMs, resetsAtMs, used, paid })

export const readQuota = Effect.fnUntraced(function* (meter: Meter) {
  const use = meter.limit === null ? { used: 0, paid: 0 } : yield* (yield* Quotas).read(meter.counter)
  return quotaOf(meter, use)
})
