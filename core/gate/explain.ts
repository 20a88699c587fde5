import type { Action } from "../../ports/model/action.ts"
import type { BudgetLine } from "../../ports/model/budget.ts"
import { formatMicros } from "../../ports/model/money.ts"
import type { ReasonCode, SpendRequest } from "../../ports/model/spend.ts"
import { describeLine } from "../budgets/lines.ts"
import { resetsAtMs } from "../budgets/period.ts"
import { isoTime } from "../ledger/time.ts"
import { explainWallet } from "../scoring/wallet.ts"
import type { Facts, Ruling } from "./verdict.ts"

const overLine = (amount: string, line: BudgetLine): string => {
  const { counter, remainingMicros, limitMicros } = line
  const resets = resetsAtMs(counter)
  const figures = `limit ${formatMicros(limitMicros)}, spent ${formatMicros(counter.spentMicros)}, held ${formatMicros(counter.heldMicros)}`
  const reset = resets === null ? "It never resets." : `It resets at ${isoTime(resets)}.`
  return `${amount} is more than the ${formatMicros(remainingMicros)} left in the ${describeLine(line)} (${figures}). ${reset}`
}

/** Why the gate ruled as it did. The score's own reasons follow these. */
export const explainRuling = (
  request: SpendRequest,
  facts: Facts,
  ruling: Ruling,
  action: Action | null,
): ReadonlyArray<string> => {
  const amount = formatMicros(request.amountMicros)
  const byRules = (verb: string) => ruling.rules.map(({ name }) => `The owner's rule "${name}" ${verb}.`).sort()
  const explain = (code: ReasonCode): string | ReadonlyArray<string> => {
    switch (code) {
      case "frozen":
        return "The owner has frozen spending."
      case "rule_block":
        return byRules("blocks this spend")
      case "rule_ask":
        return byRules("asks for a human")
      case "rule_approve":
        return byRules("allows this spend")
      case "dev_wallet":
      case "unauthorized_wallet":
        return explainWallet(code, request.fromWallet)
      case "approval_rejected":
        return `A human rejected this spend within the last hour${action?.rejectionReason ? `: "${action.rejectionReason}"` : ""}.`
      case "over_budget":
      case "over_soft_budget": {
        const own = `${amount} is more than the ${formatMicros(facts.suppliedMicros)} left in the budget that the request gave.`
        return [
          ...ruling.lines.map((line) => overLine(amount, line)),
          ...(request.amountMicros > facts.suppliedMicros ? [own] : []),
        ]
      }
      case "human_approved":
        return "A human approved this spend."
      case "approval_pending":
        return "This spend is waiting for a human."
      case "low_score":
        return "The score is too low for a merchant that the owner does not know."
      case "needs_review":
        return "The score is too low to go ahead without a human."
      case "unattended_limit":
        return `${amount} is more than the ${formatMicros(facts.allowanceRemainingMicros)} that this key may still spend today without a human.`
      case "merchant_unchecked":
        return "The merchant could not be looked up, so only local rules judged it."
      // The score's own reasons say these.
      case "merchant_blocked":
      case "score_ok":
        return []
    }
  }
  return ruling.codes.flatMap(explain)
}

export const recommendAtGate = ({
  verdict,
  codes,
  lines: [line],
}: Pick<Ruling, "verdict" | "codes" | "lines">): string => {
  if (verdict === "approve") return "Go ahead and pay. Then settle the spend, or release it if nothing was paid."
  if (verdict === "ask_human")
    return "Do not pay yet. A human has been asked: repeat this same request to wait for the answer or to use it."
  if (!codes.includes("over_budget")) return "Do not pay, and do not reword or split the spend."
  if (line === undefined) return "Do not pay. Spend less, or wait until your own budget has room."
  const entity =
    line.budget.entityId === "*" && line.entityId !== "*" ? ` and entityId ${JSON.stringify(line.entityId)}` : ""
  return `Do not pay. Spend less, wait, or call request_budget_increase with budgetId "${line.budget.id}"${entity}.`
}
