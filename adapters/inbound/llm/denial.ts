import { tightest, usedMicros } from "../../../core/budgets/lines.ts"
import type { Decision } from "../../../core/gate/decision.ts"
import { mostOutputTokens } from "../../../core/metering/hold.ts"
import type { Quote } from "../../../core/metering/quote.ts"
import { priceName } from "../../../core/metering/tariff.ts"
import type { BudgetLine } from "../../../ports/model/budget.ts"
import { formatMicros, type Micros } from "../../../ports/model/money.ts"
import type { Product } from "../../../ports/prices.ts"
import { headerSafe } from "./attribution.ts"
import { Refusal } from "./refusal.ts"

/** The SDKs ignore a longer Retry-After, or else sleep through it with nothing on screen. */
export const MAX_RETRY_SECONDS = 60

const RETRY_AFTER_HOLDS_SECONDS = 5

export const budgetHeaders = (lines: ReadonlyArray<BudgetLine>): Record<string, string> => {
  const line = tightest(lines)
  if (line === undefined) return {}
  return {
    "X-NullSpend-Budget-Limit": String(line.limitMicros),
    "X-NullSpend-Budget-Spent": String(usedMicros(line.counter)),
    "X-NullSpend-Budget-Remaining": String(line.remainingMicros),
    "X-NullSpend-Budget-Entity": headerSafe(`${line.budget.entityType}:${line.entityId}`),
  }
}

/** NullSpend's five denials, which its SDKs tell apart by code. */
const budgetDenial = ({ budget, counter, entityId, limitMicros }: BudgetLine, amountMicros: Micros) => {
  const used = usedMicros(counter)
  const figures = { budget_limit_microdollars: limitMicros, budget_spend_microdollars: used }
  if (budget.resetInterval === "minutely") {
    const details = { limitMicrodollars: limitMicros, windowSeconds: 60, currentMicrodollars: used }
    return { code: "velocity_exceeded", details }
  }
  switch (budget.entityType) {
    case "session":
      return {
        code: "session_limit_exceeded",
        details: { session_id: entityId, session_spend_microdollars: used, session_limit_microdollars: limitMicros },
      }
    case "customer":
      return { code: "customer_budget_exceeded", details: { customer_id: entityId, ...figures } }
    case "tag": {
      const [key, ...value] = entityId.split("=")
      return { code: "tag_budget_exceeded", details: { tag_key: key, tag_value: value.join("="), ...figures } }
    }
    default: {
      const entity = { entity_type: budget.entityType, entity_id: entityId }
      return { code: "budget_exceeded", details: { ...entity, ...figures, estimated_cost_microdollars: amountMicros } }
    }
  }
}

/** How soon the call could fit this budget with nobody's help. */
const secondsUntilRoom = ({ counter, limitMicros }: BudgetLine, amountMicros: Micros, nowMs: number): number => {
  if (amountMicros > limitMicros) return Infinity
  const untilReset = Math.max(1, Math.ceil((counter.endMs - nowMs) / 1000))
  const onlyHolds = counter.spentMicros + amountMicros <= limitMicros
  return onlyHolds ? Math.min(untilReset, RETRY_AFTER_HOLDS_SECONDS) : untilReset
}

/** Coding agents show an error's message and nothing else, so it has to tell the whole story. */
export const denialOf = (decision: Decision, quote: Quote, origin: string): Refusal => {
  const {
    heldMicros: amountMicros,
    product: { model },
    policy,
    size,
  } = quote
  const assumed = size.outputCap === null && decision.refusedBy.length > 0
  const { verdict, reasonCodes, actionId, checkedAtMs } = decision
  const asked = verdict === "ask_human"
  const message = [
    `SpendGate ${asked ? "needs a human's approval for" : "blocked"} this call to ${model}, which could cost ${formatMicros(amountMicros)}.`,
    ...decision.reasons,
    ...(assumed
      ? [
          `The call sets no output cap, so ${mostOutputTokens(policy, size)} output tokens were assumed. A lower cap holds less.`,
        ]
      : []),
    ...(asked ? [`An owner can approve ${actionId} at ${origin}/app/#/inbox . Then send the call again.`] : []),
  ].join(" ")
  const headers = budgetHeaders(decision.lines)

  const waitFor = (line: BudgetLine) => secondsUntilRoom(line, amountMicros, checkedAtMs)
  const [line] = decision.refusedBy.toSorted((a, b) => waitFor(b) - waitFor(a) || a.remainingMicros - b.remainingMicros)
  if (reasonCodes[0] !== "over_budget" || line === undefined) {
    const code = reasonCodes.includes("approval_rejected") ? "approval_rejected" : (reasonCodes[0] ?? verdict)
    const details = { reason_codes: reasonCodes, action_id: actionId }
    return new Refusal({ status: 403, code, message, details, headers, retry: false, denied: true })
  }
  const retry = waitFor(line) <= MAX_RETRY_SECONDS
  if (retry) headers["Retry-After"] = String(waitFor(line))
  return new Refusal({ status: 429, ...budgetDenial(line, amountMicros), message, headers, retry, denied: true })
}

export const unpricedDenial = (product: Product, audio: boolean): Refusal =>
  new Refusal({
    status: 403,
    code: "model_unpriced",
    message: `SpendGate has no ${audio ? "audio " : ""}price for the model "${priceName(product)}" at ${product.provider}, so it did not send the call. If that is the right provider, an owner can add one under "prices" in the policy.`,
    retry: false,
    denied: true,
  })
