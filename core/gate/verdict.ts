import type { BudgetLine, BudgetPolicy } from "../../ports/model/budget.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { type Micros, toUsd } from "../../ports/model/money.ts"
import type { Policy, Rule } from "../../ports/model/policy.ts"
import type { MerchantVerdict, Verdict } from "../../ports/model/score.ts"
import type { ReasonCode, SpendRequest } from "../../ports/model/spend.ts"
import type { Merchant } from "../scoring/merchant.ts"
import { assessRisk, type Risk, rate, WEIGHTS } from "../scoring/v1.ts"
import { checkWallet } from "../scoring/wallet.ts"
import { type CompiledRule, compilePolicy, covers, matchesAmount, matchesTraits } from "./conditions.ts"

/** Everything that a verdict depends on, except the amount and any approval. */
export interface Facts {
  readonly frozen: boolean
  readonly risk: Risk
  readonly walletBlock: "dev_wallet" | "unauthorized_wallet" | null
  /** The rules whose conditions hold, amounts aside. */
  readonly rules: ReadonlyArray<CompiledRule>
  readonly lines: ReadonlyArray<BudgetLine>
  /** The least of the remaining budgets that the caller supplied. */
  readonly suppliedMicros: Micros
  readonly allowanceRemainingMicros: Micros
  readonly onLowScore: Policy["on_low_score"]
  readonly microThresholdUsd: number
}

export interface Circumstances {
  readonly policy: Policy
  readonly frozen: boolean
  readonly key: Pick<ApiKey, "id" | "frozen" | "allowedWallets">
  readonly merchant: Merchant | null
  readonly merchantVerdict: MerchantVerdict | null
  readonly lines: ReadonlyArray<BudgetLine>
  readonly allowanceRemainingMicros: Micros
  readonly microThresholdUsd: number
}

export const factsOf = (request: SpendRequest, circumstances: Circumstances): Facts => {
  const { policy, key, merchant } = circumstances
  const { rules, knownMerchants } = compilePolicy(policy)
  // An agent's hints can only count against it. Only the owner can vouch for a merchant.
  const hints = request.hints.filter((hint) => WEIGHTS.hints_up.includes(hint))
  if (covers(knownMerchants, merchant)) hints.push("known_merchant")
  const risk = assessRisk(
    { category: request.category, currency: request.currency, hints },
    merchant,
    circumstances.merchantVerdict,
  )
  const traits = { merchant, category: risk.category, keyId: key.id, model: request.model, source: request.source }
  const wallet = checkWallet(request.fromWallet, request.allowedWallets, key.allowedWallets).reason
  return {
    frozen: circumstances.frozen || key.frozen,
    risk,
    walletBlock: wallet === "wallet_unverified" ? null : wallet,
    rules: rules.filter((rule) => matchesTraits(rule, traits)),
    lines: circumstances.lines,
    suppliedMicros: Math.min(request.dailyRemainingMicros ?? Infinity, request.monthlyRemainingMicros ?? Infinity),
    allowanceRemainingMicros: circumstances.allowanceRemainingMicros,
    onLowScore: policy.on_low_score,
    microThresholdUsd: circumstances.microThresholdUsd,
  }
}

/** What a human has said about this very spend. */
export type HumanWord = "approved" | "pending" | "rejected" | null

export interface Ruling {
  readonly verdict: Verdict
  readonly codes: ReadonlyArray<ReasonCode>
  /** The rules, and the budgets, that decided it. */
  readonly rules: ReadonlyArray<Rule>
  readonly lines: ReadonlyArray<BudgetLine>
  /** Approved with no human and no `skip_allowance`, so it draws on the allowance. */
  readonly unattended: boolean
}

const ruling = (verdict: Verdict, codes: ReadonlyArray<ReasonCode>, by: Partial<Ruling> = {}): Ruling => ({
  verdict,
  codes,
  rules: by.rules ?? [],
  lines: by.lines ?? [],
  unattended: by.unattended ?? false,
})

/** The gate's decision table. The first row that applies decides. */
export const rule = (facts: Facts, amountMicros: Micros, human: HumanWord = null): Ruling => {
  const matching = (effect: Verdict) =>
    facts.rules
      .filter((each) => each.rule.effect === effect && matchesAmount(each, amountMicros))
      .map((each) => each.rule)
  const over = (policy: BudgetPolicy) =>
    facts.lines.filter((line) => line.budget.policy === policy && amountMicros > line.remainingMicros)

  if (facts.frozen) return ruling("block", ["frozen"])

  const blocking = matching("block")
  const vetoes: Array<ReasonCode> = []
  if (blocking.length > 0) vetoes.push("rule_block")
  if (facts.risk.merchantVerdict === "block") vetoes.push("merchant_blocked")
  if (facts.walletBlock !== null) vetoes.push(facts.walletBlock)
  if (human === "rejected") vetoes.push("approval_rejected")
  if (vetoes.length > 0) return ruling("block", vetoes, { rules: blocking })

  const strict = over("strict_block")
  if (strict.length > 0 || amountMicros > facts.suppliedMicros)
    return ruling("block", ["over_budget"], { lines: strict })

  if (human === "approved") return ruling("approve", ["human_approved"])
  if (human === "pending") return ruling("ask_human", ["approval_pending"])

  const approving = matching("approve")
  const money = { amountUsd: toUsd(amountMicros), dailyRemainingUsd: null, monthlyRemainingUsd: null }
  const v1 = approving.length > 0 ? "approve" : rate(facts.risk, money, facts.microThresholdUsd).verdict
  if (v1 === "block" && facts.risk.merchantStatus !== "known" && facts.onLowScore === "block")
    return ruling("block", ["low_score"])

  const asking = matching("ask_human")
  if (asking.length > 0) return ruling("ask_human", ["rule_ask"], { rules: asking })

  const soft = over("soft_block")
  if (soft.length > 0) return ruling("ask_human", ["over_soft_budget"], { lines: soft })

  const unmetered = approving.filter((each) => each.skip_allowance)
  if (unmetered.length > 0) return ruling("approve", ["rule_approve"], { rules: unmetered })

  if (v1 !== "approve") return ruling("ask_human", ["needs_review"])

  if (amountMicros > facts.allowanceRemainingMicros) return ruling("ask_human", ["unattended_limit"])

  return ruling("approve", [approving.length > 0 ? "rule_approve" : "score_ok"], { rules: approving, unattended: true })
}
