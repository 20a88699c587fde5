import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Deployment } from "../../ports/deployment.ts"
import { Ledger, type Settings } from "../../ports/ledger.ts"
import { MerchantCheck } from "../../ports/merchant-check.ts"
import { Conflict, StorageUnavailable } from "../../ports/model/errors.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { merged } from "../../ports/model/merged.ts"
import type { Micros } from "../../ports/model/money.ts"
import { type MerchantLookup, NO_LOOKUP } from "../../ports/model/score.ts"
import type { SpendRequest } from "../../ports/model/spend.ts"
import { currentAgent } from "../access/authenticate.ts"

import { proposeIncreaseForCalls } from "../approvals/propose.ts"
import { tightest } from "../budgets/lines.ts"
import { startCounting, uncountedIn } from "../budgets/manage.ts"
import { REFUSALS } from "../budgets/refusals.ts"
import { oncePer, remember } from "../ledger/memo.ts"
import { MINUTE_MS, utcDay } from "../ledger/time.ts"
import { earlierWrite, type Moment, type Plan, transact, warnOnce } from "../ledger/transact.ts"
import { maxApproved } from "./breakpoints.ts"
import { type Case, caseAt, caseOf, sameReading } from "./case.ts"
import { type Decision, replay } from "./decision.ts"
import { recommendAtGate } from "./explain.ts"
import { factsAt } from "./facts.ts"
import { asksForIncrease, planSpend } from "./plan.ts"
import { verdictOn } from "./verdict.ts"

const LOOKUP_LIFETIME_MS = 5 * MINUTE_MS

const lookupsBy = oncePer((_: MerchantCheck["Type"]) => new Map<string, { lookup: MerchantLookup; atMs: number }>())

/**
 * Asks about the merchant, unless it was asked lately, or even its best answer would leave every amount blocked.
 * The last gives undefined, since a retry on a ledger that has moved may need the answer after all.
 */
const lookUp = Effect.fnUntraced(function* (moment: Moment, key: ApiKey, spend: Case) {
  const target = spend.request.source === "tool" ? null : (spend.merchant?.target ?? null)
  if (target === null) return NO_LOOKUP
  const merchants = yield* MerchantCheck
  const recent = lookupsBy(merchants).get(target)
  if (recent !== undefined && moment.nowMs < recent.atMs + LOOKUP_LIFETIME_MS) return recent.lookup
  const atBest = factsAt(moment, key, spend, "trusted")
  if (verdictOn(atBest, spend.request.amountMicros, "approved").verdict === "block" && maxApproved(atBest) === 0)
    return undefined
  const lookup = yield* merchants.check(target)
  if (lookup.verdict !== null) remember(lookupsBy(merchants), target, { lookup, atMs: moment.nowMs })
  return lookup
})

const onlyHoldsRefuse = ({ refusedBy, amountMicros }: Decision) =>
  refusedBy.length > 0 && refusedBy.every((line) => line.counter.spentMicros + amountMicros <= line.limitMicros)

export interface AuthorizeOptions {
  /** How long to wait for a human, if one is asked. The host may cap it. */
  readonly waitMs?: number | undefined
  /** How long to wait for other holds to close, if only they are in the way. */
  readonly patienceMs?: number | undefined
  /** Told the action's id when a wait for a human begins. */
  readonly onWait?: ((actionId: string) => void) | undefined
  /** Told of a new hold as it is stored, even if the caller is interrupted before it hears the answer. */
  readonly onHold?: ((spendId: string) => void) | undefined
  /** For work that can be made smaller: an amount that fits in what the budgets have left, or null if none will do. */
  readonly shrink?: ((roomMicros: Micros) => Micros | null) | undefined
  /** The settings that the amount was worked out under. Under any others it fails with `Reprice`, and nothing is written. */
  readonly pricedUnder?: Settings | undefined
}

export class Reprice extends Conflict {}

interface Attempt extends Pick<AuthorizeOptions, "onHold" | "shrink" | "pricedUnder"> {
  /** While true, a refusal that only other holds cause is returned unwritten. */
  readonly patient?: boolean
  /** A backtest keeps the budgets as the journal has them. */
  readonly replaying?: boolean
  /** Kept for the next try, once it is known. */
  lookup?: MerchantLookup | undefined
}

/** The snapshot showed that the case must be read for again. */
class Reread {
  constructor(
    readonly spend: Case,
    readonly uncounted = false,
  ) {}
}

export const shrunk = (moment: Moment, key: ApiKey, spend: Case, shrink: Attempt["shrink"]): Case => {
  if (shrink === undefined) return spend
  const { lines, observing } = factsAt(moment, key, spend, null)
  const roomMicros = tightest(lines.filter(({ budget }) => budget.policy !== "warn"))?.remainingMicros ?? Infinity
  const amountMicros = !observing && spend.request.amountMicros > roomMicros ? shrink(roomMicros) : null
  return amountMicros === null ? spend : { ...spend, request: { ...spend.request, amountMicros } }
}

// At the top level, since V8 builds a new prototype for each generator function that it calls.
const plan = Effect.fnUntraced(function* (moment: Moment, agent: ApiKey, asRead: Case, attempt: Attempt) {
  const { standing } = moment
  const only = (result: Decision | Reread): Plan<Decision | Reread> => ({ result })
  const key = yield* currentAgent(moment, agent)
  if (attempt.pricedUnder !== undefined && attempt.pricedUnder !== standing.settings)
    return yield* new Reprice({ code: "changed_meanwhile", message: "The settings changed. Price the spend again." })
  if (!attempt.replaying && uncountedIn(standing.settings).length > 0) return only(new Reread(asRead, true))
  const fitted = shrunk(moment, key, asRead, attempt.shrink)
  // There may be more room by now, which no guard would notice.
  if (standing.recalled && fitted !== asRead) return only(new Reread(asRead))
  const spend = caseAt(moment, key, fitted)
  if (!sameReading(spend, asRead))
    return only(new Reread(attempt.shrink ? { ...spend, request: asRead.request } : spend))

  const earlier = yield* earlierWrite(standing.receipts, spend.receipt)
  const held = standing.spends.find(({ id }) => id === earlier)
  if (held !== undefined && held.status !== "held") {
    const message = `This idempotency key's spend, ${held.id}, is already ${held.status}. Use a new key for a new payment.`
    return yield* new Conflict({ code: "spend_closed", message })
  }
  if (held !== undefined && !standing.settings.frozen && !key.frozen) return only(replay(moment, key, spend, held))

  attempt.lookup ??= yield* lookUp(moment, key, spend)
  const { result, draft, resultAfter } = yield* planSpend(moment, key, spend, attempt.lookup ?? NO_LOOKUP)
  if (attempt.patient && onlyHoldsRefuse(result)) return only(result)
  const { spendId } = result
  const { onHold } = attempt
  return { result, draft, resultAfter, onCommit: onHold && spendId !== null ? () => onHold(spendId) : undefined }
})

const MAX_REREADS = 8

/** One read and one write, unless the read shows that the key, a tool's price or the budgets are not as assumed. */
export const authorizeOnce = Effect.fnUntraced(function* (agent: ApiKey, request: SpendRequest, options: Attempt = {}) {
  const attempt: Attempt = merged(options, { lookup: options.lookup })
  let spend = caseOf(agent, request, (yield* Deployment).microThresholdUsd)
  for (let reads = 0; reads < MAX_REREADS; reads++) {
    const asRead = spend
    const query = {
      keyId: agent.id,
      labels: spend.attributed.labels,
      fingerprint: spend.fingerprint,
      actionId: request.actionId ?? undefined,
      receiptNames: spend.receipt ? [spend.receipt.name, REFUSALS] : [REFUSALS],
      hopeful: true,
    }
    const result: Decision | Reread = yield* transact(agent, query, (moment) => plan(moment, agent, asRead, attempt))
    if (!(result instanceof Reread)) return result
    if (result.uncounted) yield* startCounting
    spend = result.spend
  }
  return yield* new StorageUnavailable({ cause: "the settings kept changing under the spend" })
})

const authorizePatiently = Effect.fnUntraced(function* (
  agent: ApiKey,
  request: SpendRequest,
  options: AuthorizeOptions,
) {
  const deadlineMs = (yield* Clock.currentTimeMillis) + (options.patienceMs ?? 0)
  for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 1.5, 2000)) {
    const leftMs = deadlineMs - (yield* Clock.currentTimeMillis)
    const decision = yield* authorizeOnce(agent, request, merged(options, { patient: leftMs > 0 }))
    if (leftMs <= 0 || !onlyHoldsRefuse(decision)) return decision
    yield* Effect.sleep(Math.min(pauseMs, leftMs))
  }
})

/** Once a day for each key, since its loop would otherwise go on unseen. */
const warnOfRepeats = ({ id, label, tags }: ApiKey, { reasonCodes, checkedAtMs }: Decision) =>
  warnOnce(
    { id, label },
    `repeats:${id}:${utcDay(checkedAtMs)}`,
    { type: "spend.repeated", key: { id, label }, reasonCodes },
    tags,
  )

const askForIncrease = Effect.fnUntraced(function* (agent: ApiKey, request: SpendRequest, decision: Decision) {
  const line = tightest(decision.refusedBy)
  if (line === undefined) return decision

  const action = yield* proposeIncreaseForCalls(agent, line, request)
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

/** The gate. An `approve` has already been held against every matching budget. */
export const authorize = Effect.fnUntraced(function* (
  agent: ApiKey,
  request: SpendRequest,
  options: AuthorizeOptions = {},
) {
  const { waitMs = 0, patienceMs = 0 } = options
  const decision: Decision = yield* patienceMs > 0
    ? authorizePatiently(agent, request, options)
    : authorizeOnce(agent, request, options)
  if (decision.unrecorded && decision.verdict === "block") yield* warnOfRepeats(agent, decision)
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
  return yield* authorizeOnce(agent, { ...request, actionId }, options)
})
