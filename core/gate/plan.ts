import * as Either from "effect/Either"
import { type BudgetLine, NEVER } from "../../ports/model/budget.ts"
import type { Conflict, LimitReached, NotFound } from "../../ports/model/errors.ts"
import { newId } from "../../ports/model/id.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { type Micros, toUsd } from "../../ports/model/money.ts"
import type { MerchantLookup, Verdict } from "../../ports/model/score.ts"
import type { ReasonCode, Spend, SpendRequest } from "../../ports/model/spend.ts"
import { latestActionGuard, openAction } from "../approvals/action.ts"
import { book, earliestEndMs, guardFor } from "../budgets/booking.ts"
import { allowanceLine, lineOf } from "../budgets/lines.ts"
import type { Draft, Moment, Plan } from "../ledger/transact.ts"
import { penaltiesOf } from "../scoring/v1.ts"
import { maxApproved } from "./breakpoints.ts"
import { recommendAtGate } from "./explain.ts"
import { type Case, checkAssertedAction, factsAt, type Judged, judge, scoreOf } from "./facts.ts"
import type { Facts, Ruling } from "./verdict.ts"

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
