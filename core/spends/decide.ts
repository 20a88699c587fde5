import * as Either from "effect/Either"
import { type Action, asOf } from "../../ports/model/action.ts"
import { type BudgetLine, NEVER } from "../../ports/model/budget.ts"
import { Conflict, type LimitReached, type NotFound } from "../../ports/model/errors.ts"
import { newId } from "../../ports/model/id.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { type Micros, toUsd } from "../../ports/model/money.ts"
import type { MerchantLookup, MerchantVerdict, Verdict } from "../../ports/model/score.ts"
import type { ReasonCode, Spend, SpendRequest } from "../../ports/model/spend.ts"
import { actionIn, latestActionGuard, openAction, recentlyRejected } from "../approvals/action.ts"
import { book, earliestEndMs, guardFor } from "../budgets/booking.ts"
import type { Attributed } from "../budgets/labels.ts"
import { allowanceLine, lineOf, linesFor } from "../budgets/lines.ts"
import type { Draft, Moment, Plan } from "../ledger/transact.ts"
import { explainScore } from "../scoring/explain.ts"
import type { Merchant } from "../scoring/merchant.ts"
import { penaltiesOf, rate } from "../scoring/v1.ts"
import { maxApproved } from "./breakpoints.ts"
import { explainRuling, recommendAtGate } from "./explain.ts"
import { type Facts, factsOf, type HumanWord, type Ruling, rule } from "./ruling.ts"

export interface Decision {
  readonly verdict: Verdict
  readonly score: number
  readonly reasons: ReadonlyArray<string>
  readonly reasonCodes: ReadonlyArray<ReasonCode>
  readonly recommendedAction: string
  readonly checkedAtMs: number
  readonly spendId: string | null
  readonly actionId: string | null
  readonly actionExpiresAtMs?: number | undefined
  readonly replayed: boolean
  /** Every matching budget, this hold included. */
  readonly lines: ReadonlyArray<BudgetLine>
  /** Those that refused the spend. */
  readonly refusedBy: ReadonlyArray<BudgetLine>
  readonly maxAmountMicros: Micros
  readonly retryAtMs: number | null
}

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

const scoreOf = (request: SpendRequest, facts: Facts) => {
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
const checkAssertedAction = (moment: Moment, key: ApiKey, spend: Case): Either.Either<unknown, Conflict | NotFound> => {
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

const retryAtMs = (request: SpendRequest, facts: Facts, ruling: Ruling, allowance: BudgetLine): number | null => {
  const refusing = ruling.codes.includes("unattended_limit") ? [allowance] : ruling.lines
  const endMs = Math.max(0, ...refusing.map(({ counter }) => counter.endMs))
  return endMs === 0 || endMs === NEVER || request.amountMicros > facts.suppliedMicros ? null : endMs
}

const afterHolding = (facts: Facts, { amountMicros, allowanceMicros }: Spend): Facts => ({
  ...facts,
  lines: facts.lines.map(({ budget, counter }) =>
    lineOf(budget, { ...counter, heldMicros: counter.heldMicros + amountMicros }),
  ),
  allowanceRemainingMicros: facts.allowanceRemainingMicros - (allowanceMicros ?? 0),
})

/** The answer to a request that already has its hold. Nothing is written. */
export const replay = (moment: Moment, key: ApiKey, spend: Case, held: Spend): Decision => {
  const facts = factsAt(moment, key, spend, held.approval?.merchantVerdict ?? null)
  const { rating, reasons } = scoreOf(spend.request, facts)
  return {
    verdict: "approve",
    score: held.approval?.score ?? rating.score,
    reasons: ["This request was approved before. It is the same hold, so pay only once.", ...reasons],
    reasonCodes: held.approval?.reasonCodes ?? [],
    recommendedAction: recommendAtGate({ verdict: "approve", codes: [], lines: [] }),
    checkedAtMs: held.createdAtMs,
    spendId: held.id,
    actionId: held.actionId,
    replayed: true,
    lines: facts.lines,
    refusedBy: [],
    maxAmountMicros: maxApproved(facts),
    retryAtMs: null,
  }
}

/** A model call over a soft budget is asked about as an increase of that budget, not as a spend. */
export const asksForIncrease = (request: SpendRequest, codes: ReadonlyArray<ReasonCode>): boolean =>
  request.source === "llm" && codes[0] === "over_soft_budget"

interface Judged {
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

type Writes = Omit<Draft, "event">

/** The hold, and the using up of its approval, in one write. */
const hold = ({
  moment,
  key,
  spend,
  facts,
  ruling,
  consulted,
  rating,
  reasonCodes,
}: Judged): Either.Either<Writes, Conflict> => {
  const { request, attributed, receipt } = spend
  const { nowMs } = moment
  const held: Spend = {
    id: newId("spend", nowMs),
    revision: 0,
    keyId: key.id,
    source: request.source,
    status: "held",
    amountMicros: request.amountMicros,
    heldMicros: request.amountMicros,
    allowanceMicros: ruling.unattended ? request.amountMicros : null,
    estimated: false,
    swept: false,
    purpose: consulted?.subject.kind === "spend" ? consulted.subject.request.purpose : request.purpose,
    actionId: consulted?.id ?? null,
    approval: { score: rating.score, reasonCodes, merchantVerdict: facts.risk.merchantVerdict },
    usage: request.model === null ? {} : { model: request.model, eventType: "llm" },
    createdAtMs: nowMs,
    closedAtMs: null,
    ...attributed,
  }
  return Either.map(book(moment, [{ before: null, after: held }]), (booking) =>
    Object.assign(booking, {
      receipts: receipt ? [{ keyId: key.id, ref: held.id, ...receipt }] : [],
      action: consulted
        ? { ...consulted, revision: consulted.revision + 1, status: "executed" as const, executedAtMs: nowMs }
        : undefined,
    }),
  )
}

const ask = ({
  moment,
  key,
  spend,
  facts,
  rating,
  reasons,
  reasonCodes,
}: Judged): Either.Either<Writes, LimitReached> => {
  const { request, attributed, fingerprint } = spend
  const { merchant, labels, agentId } = attributed
  return openAction(moment, key, {
    fingerprint,
    subject: {
      kind: "spend",
      request,
      merchant,
      labels,
      score: rating.score,
      penalties: penaltiesOf(facts.risk, rating),
      reasons,
      reasonCodes,
    },
    agentId,
    type: "spend",
    summary: request.purpose,
    payload: { amount: toUsd(request.amountMicros), merchant: request.merchant, category: request.category },
    metadata: null,
  })
}

const writesFor = (judged: Judged): Either.Either<Writes, Conflict | LimitReached> => {
  const { verdict, codes } = judged.ruling
  if (verdict === "approve") return hold(judged)
  const opens = verdict === "ask_human" && judged.consulted === null && !asksForIncrease(judged.spend.request, codes)
  return opens ? ask(judged) : Either.right({})
}

/** After these, how the spend scored is beside the point, and would only bury the reason. */
const BLOCKED_REGARDLESS: ReadonlySet<ReasonCode | undefined> = new Set(["frozen", "over_budget", "approval_rejected"])

const judge = (moment: Moment, key: ApiKey, spend: Case, lookup: MerchantLookup): Judged => {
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

/** The verdict on one spend, and the change that records it. */
export const decide = (
  moment: Moment,
  key: ApiKey,
  spend: Case,
  lookup: MerchantLookup,
): Either.Either<Plan<Decision>, Conflict | NotFound | LimitReached> => {
  const { request, microThresholdUsd } = spend
  const judged = judge(moment, key, spend, lookup)
  const { facts, ruling, consulted, reasons, reasonCodes } = judged
  const asserted = facts.frozen ? Either.void : checkAssertedAction(moment, key, spend)
  return Either.map(
    Either.flatMap(asserted, () => writesFor(judged)),
    (writes) => {
      const { verdict } = ruling
      const { score } = judged.rating
      const held = writes.spends?.[0]
      const spendId = held?.id ?? null
      const actionId = (writes.action ?? consulted)?.id ?? null
      const next = held === undefined ? facts : afterHolding(facts, held)
      const allowance = allowanceLine(moment, key.id)
      // Refusals are guarded as closely as approvals, so that replaying the journal gives every verdict again.
      const watched = [...facts.lines, allowance]
      const draft: Draft = Object.assign(writes, {
        event: {
          type: "spend.decided" as const,
          request,
          lookup,
          microThresholdUsd,
          verdict,
          score,
          reasonCodes,
          spendId,
          actionId,
        },
        counterGuards: request.amountMicros === 0 ? [] : watched.map((line) => guardFor(line, request.amountMicros)),
        latestAction: latestActionGuard(moment, key.id, spend.fingerprint),
        validUntilMs: Math.min(
          earliestEndMs(watched),
          consulted && consulted.status !== "rejected" ? consulted.expiresAtMs : NEVER,
        ),
      })
      const result: Decision = {
        verdict,
        score,
        reasons,
        reasonCodes,
        recommendedAction: recommendAtGate(ruling),
        checkedAtMs: moment.nowMs,
        spendId,
        actionId,
        actionExpiresAtMs: (writes.action ?? consulted)?.expiresAtMs,
        replayed: false,
        lines: next.lines,
        refusedBy: ruling.lines,
        maxAmountMicros: maxApproved(next),
        retryAtMs: retryAtMs(request, facts, ruling, allowance),
      }
      return { result, draft }
    },
  )
}
