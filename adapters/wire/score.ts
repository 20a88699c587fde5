import * as Schema from "effect/Schema"
import { isoTime } from "../../core/ledger/time.ts"
import type { Quota } from "../../core/scoring/public/quota.ts"
import type { Check, Scored } from "../../core/scoring/public/score.ts"
import { priceUsd } from "../../core/x402/payment.ts"
import type { PaymentTerms } from "../../ports/deployment.ts"
import { MERCHANT_VERDICTS, VERDICTS } from "../../ports/model/score.ts"
import { Maybe, Strings, Time, Usd } from "./common.ts"

export const Verdict = Schema.Literal(...VERDICTS)

export const Penalties = Schema.Struct({
  amount: Schema.Number,
  merchant: Schema.Number,
  category: Schema.Number,
  currency: Schema.Number,
  hints_up: Schema.Number,
  hints_down: Schema.Number,
})

const ShortQuota = Schema.Struct({
  daily_limit: Maybe(Schema.Number).annotations({
    description: "Null for a key that an owner made, which is unmetered.",
  }),
  used_today: Schema.Number,
  remaining_today: Maybe(Schema.Number),
  paid_today: Schema.Number,
  resets_at: Time,
})

export const presentShortQuota = ({ limit, used, paid, resetsAtMs }: Quota): typeof ShortQuota.Type => ({
  daily_limit: limit,
  used_today: used,
  remaining_today: limit === null ? null : Math.max(0, limit - used),
  paid_today: paid,
  resets_at: isoTime(resetsAtMs),
})

export const QuotaReply = Schema.Struct({
  subject: Schema.String,
  key_id: Maybe(Schema.String),
  key_prefix: Maybe(Schema.String),
  tier: Schema.String,
  ...ShortQuota.fields,
  price_usd: Schema.String,
  price_atomic: Schema.String,
  asset: Schema.String,
  network: Schema.String,
  paid_configured: Schema.Boolean,
})

export const presentQuota = (quota: Quota, terms: PaymentTerms): typeof QuotaReply.Type => ({
  subject: quota.subject,
  key_id: quota.key?.id ?? null,
  key_prefix: quota.key?.prefix ?? null,
  tier: quota.tier,
  ...presentShortQuota(quota),
  price_usd: priceUsd(terms),
  price_atomic: terms.priceAtomic,
  asset: "USDC",
  network: terms.network,
  paid_configured: terms.payTo !== null,
})

const PaymentSource = Schema.Struct({
  from_wallet: Maybe(Schema.String),
  allowlisted: Maybe(Schema.Boolean),
  checked_at: Time,
  reason: Maybe(Schema.Literal("dev_wallet", "unauthorized_wallet", "wallet_unverified")),
  signature: Schema.optional(Schema.String).annotations({
    description: "Covers no amount or merchant, so it approves no spend.",
  }),
}).annotations({ identifier: "PaymentSource" })

const Detail = Schema.Struct({
  check_id: Schema.String,
  policy_version: Schema.Literal("1"),
  raw_score: Schema.Number,
  category: Schema.String,
  category_band: Schema.Literal("low", "medium", "high", "unknown"),
  merchant_status: Schema.Literal("known", "unknown", "missing"),
  paycheck_verdict: Maybe(Schema.Literal(...MERCHANT_VERDICTS)),
  paycheck_error: Maybe(Schema.String),
  budget_blocked: Schema.Boolean,
  micro_approved: Schema.Boolean,
  amount: Usd,
  currency: Schema.String,
  merchant: Maybe(Schema.String),
  purpose: Maybe(Schema.String),
  agent_id: Maybe(Schema.String),
  penalties: Penalties,
  payment: Schema.optional(
    Schema.Struct({
      payer: Maybe(Schema.String),
      transaction: Schema.String,
      network: Schema.String,
      replayed: Schema.Boolean,
    }),
  ),
})

export const ScoreReply = Schema.Struct({
  score: Schema.Number,
  verdict: Verdict,
  reasons: Strings,
  recommended_action: Schema.String,
  checked_at: Time,
  detail: Schema.optional(Detail),
  payment_source: Schema.optional(PaymentSource),
  quota: Schema.optional(ShortQuota),
}).annotations({ identifier: "ScoreResponse" })

export const presentCheck = (check: Check, { quota, payment }: Partial<Scored> = {}) => {
  const { request, score, lookup } = check
  const checkedAt = isoTime(check.atMs)
  return {
    score: score.score,
    verdict: score.verdict,
    reasons: score.reasons,
    recommended_action: score.recommendedAction,
    checked_at: checkedAt,
    detail: {
      check_id: check.id,
      policy_version: "1",
      raw_score: score.rawScore,
      category: score.category,
      category_band: score.band,
      merchant_status: score.merchantStatus,
      paycheck_verdict: lookup.verdict,
      paycheck_error: lookup.error,
      budget_blocked: score.budgetBlocked,
      micro_approved: score.microApproved,
      amount: request.amountUsd,
      currency: request.currency,
      merchant: request.merchant?.slice(0, 500) ?? null,
      purpose: request.purpose,
      agent_id: request.agentId,
      penalties: score.penalties,
      payment: payment ?? undefined,
    },
    payment_source: {
      from_wallet: request.fromWallet,
      allowlisted: score.wallet.allowlisted,
      checked_at: checkedAt,
      reason: score.wallet.reason,
      signature: check.walletSignature ?? undefined,
    },
    quota: quota && presentShortQuota(quota),
  } satisfies typeof ScoreReply.Type
}
