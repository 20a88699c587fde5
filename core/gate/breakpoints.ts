import { MAX_AMOUNT_MICROS, type Micros, toMicros, toUsd } from "../../ports/model/money.ts"
import { amountPenalty, THRESHOLDS } from "../scoring/v1.ts"
import { type Facts, rule } from "./verdict.ts"

const largestByPenalty = new Map<number, Micros>()

/** The largest amount that costs at most `penalty` points; −1 if none does. Searched, so rounding cannot disagree. */
const largestCosting = (penalty: number): Micros => {
  const known = largestByPenalty.get(penalty)
  if (known !== undefined) return known
  let [low, high] = [-1, MAX_AMOUNT_MICROS]
  while (low < high) {
    const middle = Math.ceil((low + high) / 2)
    if (amountPenalty(toUsd(middle)) <= penalty) low = middle
    else high = middle - 1
  }
  largestByPenalty.set(penalty, low)
  return low
}

/**
 * Ascending amounts that cut 0 to the ledger's maximum into ranges with one ruling each. Each is the last of its
 * range, so the first is 0 and the last is the maximum.
 */
export const breakpoints = (facts: Facts): ReadonlyArray<Micros> => {
  const cuts = [
    toMicros(Math.min(facts.microThresholdUsd, 2 * toUsd(MAX_AMOUNT_MICROS)), "ceil") - 1,
    largestCosting(facts.risk.points - THRESHOLDS.approve_min_score),
    largestCosting(facts.risk.points - THRESHOLDS.ask_human_min_score),
    facts.suppliedMicros,
    facts.allowanceRemainingMicros,
  ]
  for (const { overMicros, upToMicros } of facts.rules) cuts.push(overMicros, upToMicros)
  for (const { remainingMicros } of facts.lines) cuts.push(remainingMicros)
  const inside = new Set(cuts.filter((cut) => cut > 0 && cut < MAX_AMOUNT_MICROS))
  return [0, ...[...inside].sort((a, b) => a - b), MAX_AMOUNT_MICROS]
}

/** Every positive amount up to this is approved with no human; 0 if none is. */
export const maxApproved = (facts: Facts): Micros => {
  let approved = 0
  for (const cut of breakpoints(facts).slice(1)) {
    if (rule(facts, cut).verdict !== "approve") break
    approved = cut
  }
  return approved
}
