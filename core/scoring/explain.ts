import { formatUsd } from "../../ports/model/money.ts"
import type { ScoreRequest } from "../../ports/model/score.ts"
import { exceeds, type Money, type Rating, type Risk, WEIGHTS } from "./v1.ts"

const merchantReason = ({ merchant, merchantVerdict, merchantStatus }: Risk): string => {
  const name = merchant?.id.slice(0, 253)
  const cost = WEIGHTS.merchant_penalty
  if (merchantVerdict === "block") return `PayCheck says not to pay ${name}, which costs ${cost.paycheck_block} points.`
  if (merchantVerdict === "suspicious")
    return `PayCheck finds ${name} suspicious, which costs ${cost.paycheck_suspicious} points.`
  if (merchantStatus === "missing") return `No merchant was given, which costs ${cost.missing} points.`
  if (merchantStatus === "unknown") return `Merchant ${name} is not known, which costs ${cost.unknown} points.`
  return name === undefined ? "The merchant is known, by the caller's word." : `Merchant ${name} is known.`
}

/** One sentence for each thing that moved the score. */
export const explainScore = (
  spend: Money & Pick<ScoreRequest, "currency">,
  risk: Risk,
  rating: Rating,
  microThresholdUsd: number,
): Array<string> => {
  const amount = formatUsd(spend.amountUsd)
  const { penalties } = risk
  const reasons: Array<string> = []
  if (exceeds(spend.amountUsd, spend.dailyRemainingUsd)) {
    reasons.push(`${amount} is more than the ${formatUsd(spend.dailyRemainingUsd)} left in the daily budget.`)
  }
  if (exceeds(spend.amountUsd, spend.monthlyRemainingUsd)) {
    reasons.push(`${amount} is more than the ${formatUsd(spend.monthlyRemainingUsd)} left in the monthly budget.`)
  }
  if (rating.basis === "micro")
    reasons.push(`${amount} is below the micro threshold of ${formatUsd(microThresholdUsd)}.`)
  else if (rating.basis !== "budget") reasons.push(`An amount of ${amount} costs ${rating.amountPenalty} points.`)
  reasons.push(merchantReason(risk))
  if (risk.merchantVerdict === "trusted" && !risk.merchant?.tenant) reasons.push("PayCheck trusts this payee.")
  if (risk.merchant?.insecure) {
    reasons.push(
      `The address is insecure (not https, a raw IP or local), which costs ${WEIGHTS.merchant_penalty.insecure_extra} points.`,
    )
  }
  reasons.push(
    risk.category === null
      ? `No category was given, which costs ${penalties.category} points.`
      : `Category ${risk.category} is in the ${risk.band} risk band, which costs ${penalties.category} points.`,
  )
  if (penalties.currency > 0) reasons.push(`Currency ${spend.currency} costs ${penalties.currency} points.`)
  if (penalties.hints_up > 0) reasons.push(`Hints ${risk.raisingHints.join(", ")} cost ${penalties.hints_up} points.`)
  if (penalties.hints_down > 0)
    reasons.push(`Hints ${risk.loweringHints.join(", ")} earn ${penalties.hints_down} points.`)
  return reasons
}

export const recommend = ({ basis, verdict }: Rating): string => {
  if (basis === "budget") return "Do not pay. Spend less, or wait until the budget has room."
  if (basis === "merchant") return "Do not pay. PayCheck rejected this payee."
  if (basis === "micro") return "Go ahead. The amount is below the micro threshold."
  if (verdict === "approve") return "Go ahead. The spend is within policy."
  return verdict === "ask_human"
    ? "Hold the payment until a person confirms it."
    : "Do not pay. The spend is outside policy."
}
