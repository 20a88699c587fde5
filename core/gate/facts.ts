import * as Either from "effect/Either"
import { type Action, asOf } from "../../ports/model/action.ts"
import { Conflict, type NotFound } from "../../ports/model/errors.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { type Micros, toUsd } from "../../ports/model/money.ts"
import type { MerchantLookup, MerchantVerdict } from "../../ports/model/score.ts"
import type { ReasonCode, SpendRequest } from "../../ports/model/spend.ts"
import { actionIn, recentlyRejected } from "../approvals/action.ts"
import type { Attributed } from "../budgets/labels.ts"
import { allowanceLine, linesFor } from "../budgets/lines.ts"
import type { Moment } from "../ledger/transact.ts"
import { explainScore } from "../scoring/explain.ts"
import type { Merchant } from "../scoring/merchant.ts"
import { rate } from "../scoring/v1.ts"
import { explainRuling } from "./explain.ts"
import { type Facts, factsOf, type HumanWord, type Ruling, rule } from "./verdict.ts"

/** One request at the gate, with what can be worked out before reading the ledger. */
export interface Case {
  readonly request: SpendRequest
  readonly merchant: Merchant | null
  readonly attributed: Attributed
  readonly fingerprint: string
  readonly receipt: { readonly name: string; readonly fingerprint: string } | null
  readonly microThresholdUsd: number
}

export const factsAt = (moment: Moment, key: ApiKey, spend: Case, merchantVerdict: MerchantVerdict | null): Facts =>
  factsOf(spend.request, {
    policy: moment.standing.settings.policy,
    frozen: moment.standing.settings.frozen,
    key,
    merchant: spend.merchant,
    merchantVerdict,
    lines: linesFor(moment, spend.attributed.labels),
    allowanceRemainingMicros: allowanceLine(moment, key.id).remainingMicros,
    microThresholdUsd: spend.microThresholdUsd,
  })

export const scoreOf = (request: SpendRequest, facts: Facts) => {
  const usd = (micros: Micros | null) => (micros === null ? null : toUsd(micros))
  const money = {
    currency: request.currency,
    amountUsd: toUsd(request.amountMicros),
    dailyRemainingUsd: usd(request.dailyRemainingMicros),
    monthlyRemainingUsd: usd(request.monthlyRemainingMicros),
  }
  const rating = rate(facts.risk, money, facts.microThresholdUsd)
  return { rating, reasons: explainScore(money, facts.risk, rating, facts.microThresholdUsd) }
}

const humanWordOn = (action: Action | null, request: SpendRequest, nowMs: number): HumanWord => {
  if (action?.subject.kind !== "spend") return null
  if (action.status === "pending") return "pending"
  if (action.status === "approved" && request.amountMicros <= action.subject.request.amountMicros) return "approved"
  return recentlyRejected(action, nowMs) ? "rejected" : null
}

/** `action_id` selects nothing: it only asserts that the action which the fingerprint finds is the one meant. */
export const checkAssertedAction = (
  moment: Moment,
  key: ApiKey,
  spend: Case,
): Either.Either<unknown, Conflict | NotFound> => {
  const { actionId } = spend.request
  if (actionId === null) return Either.void
  return Either.flatMap(actionIn(moment, actionId, key.id), (action) => {
    const refuse = (code: Conflict["code"], problem: string) =>
      Either.left(new Conflict({ code, message: `Action ${actionId} ${problem}` }))
    if (action.fingerprint !== spend.fingerprint) {
      return refuse(
        "approval_mismatch",
        "is for another spend. Repeat that request exactly, or leave out action_id to ask afresh.",
      )
    }
    if (action.status === "executed") return refuse("approval_used", "has been used. One approval serves one spend.")
    const serves =
      action.id === moment.standing.latestAction?.id && humanWordOn(action, spend.request, moment.nowMs) !== null
    return serves
      ? Either.void
      : refuse("approval_expired", "has expired. To ask again, repeat the request with no action_id.")
  })
}

export interface Judged {
  readonly moment: Moment
  readonly key: ApiKey
  readonly spend: Case
  readonly facts: Facts
  readonly ruling: Ruling
  /** The action that a human's word on this spend comes from. */
  readonly consulted: Action | null
  readonly rating: ReturnType<typeof rate>
  readonly reasons: ReadonlyArray<string>
  readonly reasonCodes: ReadonlyArray<ReasonCode>
}

/** After these, how the spend scored is beside the point, and would only bury the reason. */
const BLOCKED_REGARDLESS: ReadonlySet<ReasonCode | undefined> = new Set(["frozen", "over_budget", "approval_rejected"])

export const judge = (moment: Moment, key: ApiKey, spend: Case, lookup: MerchantLookup): Judged => {
  const { request } = spend
  const facts = factsAt(moment, key, spend, lookup.verdict)
  const latest = moment.standing.latestAction && asOf(moment.standing.latestAction, moment.nowMs)
  const human = humanWordOn(latest, request, moment.nowMs)
  const consulted = human === null ? null : latest
  const ruling = rule(facts, request.amountMicros, human)
  const codes = lookup.error === null ? ruling.codes : [...ruling.codes, "merchant_unchecked" as const]
  const askedFor =
    codes[0] === "approval_pending" && consulted?.subject.kind === "spend" ? consulted.subject.reasonCodes : []
  const { rating, reasons: scoring } = scoreOf(request, facts)
  const grounds = explainRuling(request, facts, lookup.error === null ? ruling : { ...ruling, codes }, consulted)
  const reasons = BLOCKED_REGARDLESS.has(codes[0]) ? grounds : [...grounds, ...scoring]
  return {
    moment,
    key,
    spend,
    facts,
    ruling,
    consulted,
    rating,
    reasons,
    reasonCodes: [...new Set([...codes, ...askedFor])],
  }
}
