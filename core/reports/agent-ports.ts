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
import type { Records } from "../../ports/records.ts"
import { BudgetReport, type BudgetRow, CostReport, type ReportPeriod } from "../../ports/reports.ts"

import { getAction } from "../approvals/action.ts"
import { type AskOptions, propose, proposeIncrease } from "../approvals/propose.ts"
import { budgetsOfAgent, budgetsSeenBy, FREEZE_ID } from "../budgets/status.ts"
import { listSpends } from "./records.ts"
import { largest, sumBy, totalsOver } from "./spending.ts"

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
  ...(action.repeatOf && { repeatOf: action.repeatOf.actionId }),
})

const rowOf = ({ budget, counter, entityId, limitMicros }: BudgetLine): BudgetRow => ({
  budgetId: budget.id === FREEZE_ID ? null : budget.id,
  entityType: budget.entityType,
  entityId,
  limitMicros,
  spentMicros: counter.spentMicros,
  heldMicros: counter.heldMicros,
  policy: budget.policy,
  resetInterval: budget.resetInterval,
})

/** A model reads the summary, so it is kept short. */
const MAX_NAMES = 50

const costSummary = Effect.fnUntraced(function* (agent: ApiKey, period: ReportPeriod) {
  const { byKind } = yield* totalsOver(agent, Number.parseInt(period, 10))
  const spentBy = (name: "model" | "provider") => {
    const { top, rest } = largest(
      sumBy(byKind, (row) => row[name]),
      MAX_NAMES,
    )
    return new Map([...top, ...(rest ? [rest] : [])].map((group) => [group.name, group.spentMicros]))
  }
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

const recentCosts = Effect.fnUntraced(function* (agent: ApiKey, limit: number) {
  const { data } = yield* listSpends(agent, { status: "settled", limit })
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
export const agentPorts = Effect.fnUntraced(function* (agent: ApiKey, options: AskOptions = {}) {
  const { maxWaitSeconds } = yield* Deployment
  const storage = yield* Effect.context<Ledger | Records>()
  const run = <A, E>(effect: Effect.Effect<A, E, Ledger | Records>) => Effect.provide(effect, storage)
  return Context.make(Proposals, {
    propose: (proposal) => run(Effect.map(propose(agent, proposal, options), ({ action }) => stateOf(action))),
    proposeIncrease: (request) =>
      run(Effect.map(proposeIncrease(agent, request, options), ({ action }) => stateOf(action))),
    get: (id, waitMs) => run(Effect.map(getAction(agent, id, Math.min(waitMs, maxWaitSeconds * 1000)), stateOf)),
  }).pipe(
    Context.add(BudgetReport, {
      mine: run(
        Effect.map(budgetsOfAgent(agent), ({ lines, unattendedRemainingMicros, frozen }) => ({
          rows: lines.map(rowOf),
          ...(frozen && { frozen }),
          unattendedRemainingMicros,
        })),
      ),
      all: run(Effect.map(budgetsSeenBy(agent), (lines) => lines.map(rowOf))),
    }),
    Context.add(CostReport, {
      summary: (period) => run(costSummary(agent, period)),
      recent: (limit) => run(recentCosts(agent, limit)),
    }),
  )
})
