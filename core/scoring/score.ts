import type { MerchantVerdict, Penalties, ScoreRequest, Verdict } from "../../ports/model/score.ts"
import { explainScore, recommend } from "./explain.ts"
import { classifyMerchant, type Merchant } from "./merchant.ts"
import { assessRisk, type Band, penaltiesOf, type Risk, rate, THRESHOLDS } from "./v1.ts"
import { checkWallet, explainWallet, type WalletCheck } from "./wallet.ts"

export interface Score {
  readonly score: number
  readonly verdict: Verdict
  readonly reasons: ReadonlyArray<string>
  readonly recommendedAction: string
  readonly rawScore: number
  readonly category: string
  readonly band: Band
  readonly merchantStatus: Risk["merchantStatus"]
  readonly budgetBlocked: boolean
  readonly microApproved: boolean
  readonly penalties: Penalties
  readonly wallet: WalletCheck
}

export const merchantOf = ({ merchant }: Pick<ScoreRequest, "merchant">): Merchant | null =>
  merchant === null ? null : classifyMerchant(merchant)

const guardWallet = (score: Score, fromWallet: string | null): Score => {
  const { reason } = score.wallet
  if (reason === null) return score
  const flagged = {
    ...score,
    microApproved: false,
    reasons: [reason, explainWallet(reason, fromWallet), ...score.reasons],
  }
  if (reason !== "wallet_unverified") {
    const capped = Math.min(score.score, THRESHOLDS.budget_score_cap)
    return { ...flagged, verdict: "block", score: capped, recommendedAction: "Do not pay from this wallet." }
  }
  if (score.verdict === "block") return flagged
  return {
    ...flagged,
    verdict: "ask_human",
    score: Math.min(score.score, THRESHOLDS.approve_min_score - 1),
    recommendedAction: "Hold the payment until a person confirms the paying wallet.",
  }
}

/** Policy v1, whole. It believes the caller's hints and budgets: it is a second look, not the gate. */
export const scoreSpend = (
  request: ScoreRequest,
  context: {
    readonly merchant?: Merchant | null
    readonly merchantVerdict?: MerchantVerdict | null
    readonly microThresholdUsd?: number
    readonly storedWallets?: ReadonlyArray<string> | null
  } = {},
): Score => {
  const {
    merchant = merchantOf(request),
    merchantVerdict = null,
    microThresholdUsd = 1,
    storedWallets = null,
  } = context
  const risk = assessRisk(request, merchant, merchantVerdict)
  const rating = rate(risk, request, microThresholdUsd)
  const reasons = explainScore(request, risk, rating, microThresholdUsd)
  if (request.agentId === null) reasons.push("No agent id was given, which does not affect the score.")
  const score: Score = {
    score: rating.score,
    verdict: rating.verdict,
    reasons,
    recommendedAction: recommend(rating),
    rawScore: rating.rawScore,
    category: risk.category ?? "unspecified",
    band: risk.band,
    merchantStatus: risk.merchantStatus,
    budgetBlocked: rating.basis === "budget",
    microApproved: rating.basis === "micro",
    penalties: penaltiesOf(risk, rating),
    wallet: checkWallet(request.fromWallet, request.allowedWallets, storedWallets),
  }
  return guardWallet(score, request.fromWallet)
}
