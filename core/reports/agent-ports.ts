import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Deployment } from "../../ports/deployment.ts"
import type { Ledger } from "../../ports/ledger.ts"
import type { Action } from "../../ports/model/action.ts"
import type { BudgetLine } from "../../ports/model/budget.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { reportedAs } from "../../ports/model/spend.ts"
import { sumMeasures } from "../../ports/model/totals.ts"
import { type ActionState, Proposals } from "../../ports/proposals.ts"
import { Records } from "../../ports/records.ts"
import { BudgetReport, type BudgetRow, CostReport, type ReportPeriod } from "../../ports/reports.ts"
import { currentAgent } from "../access/authenticate.ts"
import { getAction } from "../approvals/action.ts"
import { propose, proposeIncrease } from "../approvals/propose.ts"
import { attribute, NO_ATTRIBUTION } from "../budgets/labels.ts"
import { allowanceLine, linesFor } from "../budgets/lines.ts"
import { statusesOf } from "../budgets/manage.ts"
import { observe } from "../ledger/transact.ts"
import { sumBy, totalsOver } from "./spending.ts"

export const stateOf = (action: Action): ActionState => ({
  id: action.id,
  type: action.type,
  status: action.status,
  isSpend: action.subject.kind === "spend",
  createdAtMs: action.createdAtMs,
  approvedAtMs: action.status === "rejected" ? null : action.decidedAtMs,
  rejectedAtMs: action.status === "rejected" ? action.decidedAtMs : null,
  executedAtMs: action.executedAtMs,
  rejectionReason: action.rejectionReason,
  grantedMicros: action.subject.kind === "budget_increase" ? action.subject.grantedMicros : null,
  result: action.result,
  errorMessage: action.errorMessage,
})

const rowOf = ({ budget, counter, entityId, limitMicros }: BudgetLine): BudgetRow => ({
  budgetId: budget.id,
  entityType: budget.entityType,
  entityId,
  limitMicros,
  spentMicros: counter.spentMicros,
  heldMicros: counter.heldMicros,
  policy: budget.policy,
  resetInterval: budget.resetInterval,
})

/** The budgets that a spend from this key meets even if it says nothing else about itself, and the key's allowance. */
export const budgetsOfAgent = Effect.fnUntraced(function* (agent: ApiKey) {
  const { labels } = attribute(agent, NO_ATTRIBUTION, null)
  const moment = yield* observe({ keyId: agent.id, labels })
  yield* currentAgent(moment.standing)
  const unlimited = moment.standing.settings.policy.unattended_daily_limit === null
  return {
    lines: linesFor(moment, labels),
    unattendedRemainingMicros: unlimited ? null : allowanceLine(moment, agent.id).remainingMicros,
  }
})

/** Every budget, a `*` one as its fullest counter. */
export const allBudgets = Effect.gen(function* () {
  const { standing, nowMs } = yield* observe({})
  return (yield* statusesOf(standing.settings.budgets, nowMs, 1)).map(({ fullest }) => fullest)
})

const costSummary = Effect.fnUntraced(function* (period: ReportPeriod) {
  const { byKind } = yield* totalsOver(Number.parseInt(period, 10))
  const spentBy = (name: "model" | "provider") =>
    new Map(sumBy(byKind, (row) => row[name]).map((group) => [group.name, group.spentMicros]))
  const { spentMicros, requests, inputTokens, outputTokens } = sumMeasures(byKind)
  return {
    spentMicros,
    requests,
    inputTokens,
    outputTokens,
    byModel: spentBy("model"),
    byProvider: spentBy("provider"),
  }
})

const recentCosts = Effect.fnUntraced(function* (limit: number) {
  const records = yield* Records
  const { data } = yield* records.spends({ status: "settled", limit })
  return data.map((spend) => ({
    provider: reportedAs(spend).provider,
    model: reportedAs(spend).model,
    inputTokens: spend.usage.inputTokens ?? 0,
    outputTokens: spend.usage.outputTokens ?? 0,
    spentMicros: spend.amountMicros,
    durationMs: spend.usage.durationMs ?? null,
    createdAtMs: spend.createdAtMs,
  }))
})

/** One agent's three ports, over our own storage. */
export const agentPorts = Effect.fnUntraced(function* (agent: ApiKey) {
  const { maxWaitSeconds } = yield* Deployment
  const storage = yield* Effect.context<Ledger | Records>()
  const run = <A, E>(effect: Effect.Effect<A, E, Ledger | Records>) => Effect.provide(effect, storage)
  return Context.make(Proposals, {
    propose: (proposal) => run(Effect.map(propose(agent, proposal), ({ action }) => stateOf(action))),
    proposeIncrease: (request) => run(Effect.map(proposeIncrease(agent, request), ({ action }) => stateOf(action))),
    get: (id, waitMs) => run(Effect.map(getAction(agent, id, Math.min(waitMs, maxWaitSeconds * 1000)), stateOf)),
  }).pipe(
    Context.add(BudgetReport, {
      mine: run(
        Effect.map(budgetsOfAgent(agent), ({ lines, unattendedRemainingMicros }) => ({
          rows: lines.map(rowOf),
          unattendedRemainingMicros,
        })),
      ),
      all: run(Effect.map(allBudgets, (lines) => lines.map(rowOf))),
    }),
    Context.add(CostReport, {
      summary: (period) => run(costSummary(period)),
      recent: (limit) => run(recentCosts(limit)),
    }),
  )
})
