import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Deployment } from "../../ports/deployment.ts"
import { Ledger } from "../../ports/ledger.ts"
import { MerchantCheck } from "../../ports/merchant-check.ts"
import { Conflict } from "../../ports/model/errors.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { type MerchantLookup, NO_LOOKUP } from "../../ports/model/score.ts"
import type { SpendRequest } from "../../ports/model/spend.ts"
import { currentAgent } from "../access/authenticate.ts"

import { proposeIncreaseForCalls } from "../approvals/propose.ts"
import { attribute } from "../budgets/labels.ts"
import { tightest } from "../budgets/lines.ts"
import { oncePer, remember } from "../ledger/memo.ts"
import { MINUTE_MS } from "../ledger/time.ts"
import { earlierWrite, type Moment, type Plan, transact } from "../ledger/transact.ts"
import { merchantOf } from "../scoring/score.ts"
import { maxApproved } from "./breakpoints.ts"
import { recommendAtGate } from "./explain.ts"
import { type Case, factsAt } from "./facts.ts"
import { asksForIncrease, type Decision, decide, replay } from "./plan.ts"
import { requestFingerprint, spendFingerprint } from "./request.ts"
import { rule } from "./verdict.ts"

const LOOKUP_LIFETIME_MS = 5 * MINUTE_MS

const lookupsBy = oncePer((_: MerchantCheck["Type"]) => new Map<string, { lookup: MerchantLookup; atMs: number }>())

/**
 * Asks about the merchant, unless it was asked lately, or even its best answer would leave every amount blocked.
 * The last gives undefined, since a retry on a ledger that has moved may need the answer after all.
 */
const lookUp = Effect.fnUntraced(function* (moment: Moment, key: ApiKey, spend: Case) {
  const target = spend.merchant?.target ?? null
  if (target === null) return NO_LOOKUP
  const merchants = yield* MerchantCheck
  const recent = lookupsBy(merchants).get(target)
  if (recent !== undefined && moment.nowMs < recent.atMs + LOOKUP_LIFETIME_MS) return recent.lookup
  const atBest = factsAt(moment, key, spend, "trusted")
  if (rule(atBest, spend.request.amountMicros, "approved").verdict === "block" && maxApproved(atBest) === 0)
    return undefined
  const lookup = yield* merchants.check(target)
  if (lookup.verdict !== null) remember(lookupsBy(merchants), target, { lookup, atMs: moment.nowMs })
  return lookup
})

const onlyHoldsRefuse = ({ refusedBy }: Decision, amountMicros: number) =>
  refusedBy.length > 0 && refusedBy.every((line) => line.counter.spentMicros + amountMicros <= line.limitMicros)

interface Attempt {
  readonly patient?: boolean
  /** Kept for the next try, once it is known. */
  lookup?: MerchantLookup | undefined
}

// At the top level, since V8 builds a new prototype for each generator function that it calls.
const plan = Effect.fnUntraced(function* (moment: Moment, spend: Case, attempt: Attempt) {
  const { standing } = moment
  const key = yield* currentAgent(standing)
  const earlier = yield* earlierWrite(standing.receipts, spend.receipt)
  const held = standing.spends.find(({ id }) => id === earlier)
  if (held !== undefined && held.status !== "held") {
    const message = `This idempotency key's spend, ${held.id}, is already ${held.status}. Use a new key for a new payment.`
    return yield* new Conflict({ code: "spend_closed", message })
  }
  if (held !== undefined && !standing.settings.frozen && !key.frozen)
    return { result: replay(moment, key, spend, held) } as Plan<Decision>
  attempt.lookup ??= yield* lookUp(moment, key, spend)
  const decided = yield* decide(moment, key, spend, attempt.lookup ?? NO_LOOKUP)
  return attempt.patient && onlyHoldsRefuse(decided.result, spend.request.amountMicros)
    ? { result: decided.result }
    : decided
})

/** One read and one write. While `patient`, a refusal that only other holds cause is returned unwritten. */
export const judgeOnce = Effect.fnUntraced(function* (
  agent: ApiKey,
  request: SpendRequest,
  options: { readonly patient?: boolean; readonly lookup?: MerchantLookup } = {},
) {
  const { microThresholdUsd } = yield* Deployment
  const merchant = merchantOf(request)
  const receipt =
    request.idempotencyKey === null
      ? null
      : { name: `spend:${request.idempotencyKey}`, fingerprint: requestFingerprint(request) }
  const fingerprint = spendFingerprint(request)
  const spend: Case = {
    request,
    merchant,
    attributed: attribute(agent, request, merchant),
    fingerprint,
    receipt,
    microThresholdUsd,
  }
  const query = {
    keyId: agent.id,
    labels: spend.attributed.labels,
    fingerprint,
    actionId: request.actionId ?? undefined,
    receiptNames: receipt ? [receipt.name] : undefined,
  }
  const attempt = { ...options }
  return yield* transact(agent, query, (moment) => plan(moment, spend, attempt))
})

const judgePatiently = Effect.fnUntraced(function* (agent: ApiKey, request: SpendRequest, patienceMs: number) {
  const deadlineMs = (yield* Clock.currentTimeMillis) + patienceMs
  for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 1.5, 2000)) {
    const leftMs = deadlineMs - (yield* Clock.currentTimeMillis)
    const decision = yield* judgeOnce(agent, request, { patient: leftMs > 0 })
    if (leftMs <= 0 || !onlyHoldsRefuse(decision, request.amountMicros)) return decision
    yield* Effect.sleep(Math.min(pauseMs, leftMs))
  }
})

const askForIncrease = Effect.fnUntraced(function* (agent: ApiKey, request: SpendRequest, decision: Decision) {
  const line = tightest(decision.refusedBy)
  if (line === undefined) return decision

  const action = yield* proposeIncreaseForCalls(agent, line, request.amountMicros, request.agentId)
  if (action.status !== "rejected") return { ...decision, actionId: action.id }
  const rejected: Decision = {
    ...decision,
    verdict: "block",
    actionId: action.id,
    reasonCodes: [...decision.reasonCodes, "approval_rejected"],
    reasons: ["A human declined to raise this budget within the last hour.", ...decision.reasons],
    recommendedAction: recommendAtGate({ verdict: "block", codes: [], lines: [] }),
  }
  return rejected
})

export interface AuthorizeOptions {
  /** How long to wait for a human, if one is asked. The host may cap it. */
  readonly waitMs?: number | undefined
  /** How long to wait for other holds to close, if only they are in the way. */
  readonly patienceMs?: number | undefined
  /** Told the action's id when a wait for a human begins. */
  readonly onWait?: ((actionId: string) => void) | undefined
}

/** The gate. An `approve` has already been held against every matching budget. */
export const authorize = Effect.fnUntraced(function* (
  agent: ApiKey,
  request: SpendRequest,
  options: AuthorizeOptions = {},
) {
  const { waitMs = 0, patienceMs = 0 } = options
  const decision: Decision = yield* patienceMs > 0
    ? judgePatiently(agent, request, patienceMs)
    : judgeOnce(agent, request)
  if (asksForIncrease(request, decision.reasonCodes)) return yield* askForIncrease(agent, request, decision)
  const { actionId } = decision
  if (decision.verdict !== "ask_human" || actionId === null || waitMs <= 0) return decision
  const { maxWaitSeconds } = yield* Deployment
  const ledger = yield* Ledger
  options.onWait?.(actionId)
  yield* ledger.decided(
    actionId,
    Math.min(waitMs, maxWaitSeconds * 1000, (decision.actionExpiresAtMs ?? 0) - decision.checkedAtMs),
  )
  // Naming the action keeps a waiter who lost the approval to another from opening a second request.
  return yield* judgeOnce(agent, { ...request, actionId })
})
