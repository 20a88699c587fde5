import * as Effect from "effect/Effect"
import { BudgetReport, type BudgetRow, CostReport, type CostSummary } from "../../../ports/reports.ts"
import { asRemoteFailure, CallFailed, type Http } from "./http.ts"
import { type BudgetFields, BudgetStatus, Budgets, CostEvents, hasArrays, Identity, Summary } from "./replies.ts"

/** Older deployments keep some reads for a dashboard login, and answer 401 to a key that is good. */
const ifLoginOnly =
  <A>(http: Http, instead: (refusal: CallFailed) => Effect.Effect<A, CallFailed>) =>
  (read: Effect.Effect<A, CallFailed>) =>
    Effect.catchIf(
      read,
      ({ status }) => status === 401,
      (refusal) =>
        http.send({ path: "/api/auth/introspect", reply: Identity }).pipe(
          Effect.mapError((failure) => (failure.kind === "outage" ? failure : refusal)),
          Effect.andThen(() => instead(refusal)),
        ),
    )

const rowOf = (budget: typeof BudgetFields.Type, limitMicros: number): BudgetRow => ({
  budgetId: budget.id,
  entityType: budget.entityType,
  entityId: budget.entityId,
  limitMicros,
  spentMicros: budget.spendMicrodollars,
  heldMicros: budget.heldMicrodollars ?? 0,
  policy: budget.policy,
  resetInterval: budget.resetInterval,
})

export const remoteBudgets = (http: Http) => {
  const mine = Effect.map(http.send({ path: "/api/budgets/status", reply: BudgetStatus }), (status) => ({
    rows: status.entities.map((entity) => rowOf(entity, entity.limitMicrodollars)),
    unattendedRemainingMicros: status.unattendedRemainingMicrodollars,
  }))
  // An empty list would read as "no limits", which this key has no way to know.
  const onlyMine = (refusal: CallFailed) =>
    Effect.flatMap(mine, ({ rows }) => (rows.length > 0 ? Effect.succeed(rows) : unavailable("Budget lists")(refusal)))
  const all = http.send({ path: "/api/budgets", reply: Budgets }).pipe(
    Effect.map((budgets) => budgets.map((budget) => rowOf(budget, budget.maxBudgetMicrodollars))),
    ifLoginOnly(http, onlyMine),
  )
  return BudgetReport.of({ mine: asRemoteFailure(mine), all: asRemoteFailure(all) })
}

const unavailable =
  (what: string) =>
  ({ message }: CallFailed) =>
    Effect.fail(
      new CallFailed({
        kind: "refusal",
        message: `${message}\n${what} are unavailable: the key is good, but this deployment keeps them for a dashboard login.`,
      }),
    )

const costsBy = <R extends { readonly totalCostMicrodollars: number }>(
  rows: ReadonlyArray<R>,
  nameOf: (row: R) => string,
) => {
  const costs = new Map<string, number>()
  for (const row of rows) costs.set(nameOf(row), (costs.get(nameOf(row)) ?? 0) + row.totalCostMicrodollars)
  return costs
}

const summaryOf = (summary: typeof Summary.Type): CostSummary => {
  const spent = { spentMicros: summary.totals.totalCostMicrodollars, requests: summary.totals.totalRequests }
  if (!hasArrays(summary)) {
    return {
      ...spent,
      inputTokens: summary.totals.totalInputTokens,
      outputTokens: summary.totals.totalOutputTokens,
      byModel: new Map(Object.entries(summary.models)),
      byProvider: new Map(Object.entries(summary.providers)),
    }
  }
  const { totals, models, providers } = summary
  const provider = (row: { readonly provider: string }) => row.provider
  return {
    ...spent,
    inputTokens: totals.totalInputTokens ?? models.reduce((sum, row) => sum + row.inputTokens, 0),
    outputTokens: totals.totalOutputTokens ?? models.reduce((sum, row) => sum + row.outputTokens, 0),
    byModel: costsBy(models, (row) => row.model),
    // NullSpend lists 25 providers but 100 models, so the models can name providers that were cut off.
    byProvider: new Map([...costsBy(models, provider), ...costsBy(providers, provider)]),
  }
}

export const remoteCosts = (http: Http) => {
  const read = <A>(request: Effect.Effect<A, CallFailed>) =>
    request.pipe(ifLoginOnly<A>(http, unavailable("Cost reads")), asRemoteFailure)
  return CostReport.of({
    summary: (period) =>
      Effect.map(read(http.send({ path: `/api/cost-events/summary?period=${period}`, reply: Summary })), summaryOf),
    recent: (limit) =>
      Effect.map(read(http.send({ path: `/api/cost-events?limit=${limit}`, reply: CostEvents })), (events) =>
        events.map(({ costMicrodollars, createdAt, ...event }) => ({
          ...event,
          spentMicros: costMicrodollars,
          createdAtMs: createdAt,
        })),
      ),
  })
}
