import type { MerchantVerdict, Penalties, ScoreRequest, Verdict } from "../../ports/model/score.ts"
import type { Merchant } from "./merchant.ts"

export type Band = "low" | "medium" | "high" | "unknown"

export const CATEGORY_BANDS: ReadonlyMap<string, Band> = new Map([
  ["status_check", "low"],
  ["api_call", "medium"],
  ["saas", "medium"],
  ["infra", "medium"],
  ["crypto_transfer", "high"],
  ["irreversible", "high"],
  ["gift_card", "high"],
])

export const THRESHOLDS = {
  approve_min_score: 70,
  ask_human_min_score: 40,
  budget_score_cap: 24,
  micro_score_floor: 80,
}

/** Named as `/v1/policy` publishes them. */
export const WEIGHTS = {
  merchant_penalty: {
    known: 0,
    unknown: 18,
    missing: 24,
    insecure_extra: 12,
    paycheck_suspicious: 30,
    paycheck_block: 42,
  },
  category_penalty: { low: 0, medium: 12, high: 30, unknown: 18 },
  currency_penalty: { USD_USDC: 0, other_stable: 6, other: 12 },
  other_stable: ["USDT", "DAI", "USDP", "PYUSD"],
  hints_up: [
    "new_payee",
    "new_merchant",
    "first_payment",
    "high_velocity",
    "mismatched_purpose",
    "off_platform",
    "shared_wallet",
  ],
  hints_down: ["trusted_repeat", "within_policy", "human_preapproved"],
  hint_up_each: 6,
  hint_up_cap: 18,
  hint_down_each: 6,
  hint_down_cap: 12,
}

export const MAX_AMOUNT_PENALTY = 75

export const slug = (text: string): string =>
  text
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, "_")

export const categorySlug = (category: string): string => slug(category).slice(0, 64)

export const amountPenalty = (amountUsd: number): number =>
  Math.min(MAX_AMOUNT_PENALTY, Math.round(25 * Math.log10(1 + amountUsd)))

/** Everything that a score depends on except money, so the gate can try many amounts cheaply. */
export interface Risk {
  readonly merchant: Merchant | null
  readonly merchantVerdict: MerchantVerdict | null
  readonly merchantStatus: "known" | "unknown" | "missing"
  readonly category: string | null
  readonly band: Band
  readonly raisingHints: ReadonlyArray<string>
  readonly loweringHints: ReadonlyArray<string>
  readonly penalties: Omit<Penalties, "amount">
  /** What is left of 100 before the amount is charged. */
  readonly points: number
}

const merchantBase = (
  merchant: Merchant | null,
  verdict: MerchantVerdict | null,
  vouched: boolean,
): readonly [Risk["merchantStatus"], number] => {
  const penalty = WEIGHTS.merchant_penalty
  if (verdict === "block") return ["unknown", penalty.paycheck_block]
  if (verdict === "suspicious") return ["unknown", penalty.paycheck_suspicious]
  if (vouched || merchant?.locallyKnown || (verdict === "trusted" && !merchant?.tenant)) return ["known", penalty.known]
  return merchant === null ? ["missing", penalty.missing] : ["unknown", penalty.unknown]
}

const currencyPenalty = (currency: string): number => {
  const penalty = WEIGHTS.currency_penalty
  if (currency === "USD" || currency === "USDC") return penalty.USD_USDC
  return WEIGHTS.other_stable.includes(currency) ? penalty.other_stable : penalty.other
}

export const assessRisk = (
  spend: Pick<ScoreRequest, "category" | "currency" | "hints">,
  merchant: Merchant | null,
  merchantVerdict: MerchantVerdict | null,
): Risk => {
  const [merchantStatus, base] = merchantBase(merchant, merchantVerdict, spend.hints.includes("known_merchant"))
  const category = spend.category === null ? null : categorySlug(spend.category)
  const band = CATEGORY_BANDS.get(category ?? "") ?? "unknown"
  const raisingHints = spend.hints.filter((hint) => WEIGHTS.hints_up.includes(hint))
  const loweringHints = spend.hints.filter((hint) => WEIGHTS.hints_down.includes(hint))
  const penalties = {
    merchant: base + (merchant?.insecure ? WEIGHTS.merchant_penalty.insecure_extra : 0),
    category: WEIGHTS.category_penalty[band],
    currency: currencyPenalty(spend.currency),
    hints_up: Math.min(WEIGHTS.hint_up_cap, raisingHints.length * WEIGHTS.hint_up_each),
    hints_down: Math.min(WEIGHTS.hint_down_cap, loweringHints.length * WEIGHTS.hint_down_each),
  }
  const points =
    100 - penalties.merchant - penalties.category - penalties.currency - penalties.hints_up + penalties.hints_down
  return { merchant, merchantVerdict, merchantStatus, category, band, raisingHints, loweringHints, penalties, points }
}

export interface Rating {
  readonly basis: "budget" | "merchant" | "micro" | "score"
  readonly verdict: Verdict
  readonly score: number
  readonly rawScore: number
  readonly amountPenalty: number
}

export type Money = Pick<ScoreRequest, "amountUsd" | "dailyRemainingUsd" | "monthlyRemainingUsd">

export const exceeds = (amountUsd: number, remainingUsd: number | null): remainingUsd is number =>
  remainingUsd !== null && amountUsd > remainingUsd

export const rate = (risk: Risk, money: Money, microThresholdUsd: number): Rating => {
  const { amountUsd } = money
  const penalty = amountPenalty(amountUsd)
  const rawScore = Math.max(0, Math.min(100, risk.points - penalty))
  const rating = (basis: Rating["basis"], verdict: Verdict, score: number): Rating => ({
    basis,
    verdict,
    score,
    rawScore,
    amountPenalty: penalty,
  })
  const capped = Math.min(rawScore, THRESHOLDS.budget_score_cap)
  if (exceeds(amountUsd, money.dailyRemainingUsd) || exceeds(amountUsd, money.monthlyRemainingUsd)) {
    return rating("budget", "block", capped)
  }
  if (risk.merchantVerdict === "block") return rating("merchant", "block", capped)
  if (amountUsd < microThresholdUsd) return rating("micro", "approve", Math.max(rawScore, THRESHOLDS.micro_score_floor))
  if (rawScore >= THRESHOLDS.approve_min_score) return rating("score", "approve", rawScore)
  return rating("score", rawScore >= THRESHOLDS.ask_human_min_score ? "ask_human" : "block", rawScore)
}

export const penaltiesOf = ({ penalties }: Risk, rating: Rating): Penalties => {
  const { merchant, category, currency, hints_up, hints_down } = penalties
  return { amount: rating.amountPenalty, merchant, category, currency, hints_up, hints_down }
}
