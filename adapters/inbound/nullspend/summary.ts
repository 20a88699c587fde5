import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Access } from "../../../core/access/service.ts"
import { Reports } from "../../../core/reports/service.ts"
import { largest, sumBy } from "../../../core/reports/spending.ts"
import { Keyword, optional } from "../../../ports/model/fields.ts"
import type { Caller } from "../../../ports/model/key.ts"
import { type Measures, sumMeasures } from "../../../ports/model/totals.ts"

import { REPORT_PERIODS } from "../../../ports/reports.ts"
import { Maybe } from "../../wire/common.ts"
import { shownEntityId } from "../../wire/nullspend.ts"
import { sourceOf } from "./cost-event.ts"
import { nullspendRoute } from "./route.ts"

const MAX_TRACES = 25

/** Agents choose these names, and an MCP server hands the lists to a model. */
const MAX_NAMES = 100

const SummaryQuery = Schema.Struct({
  period: optional(Keyword(REPORT_PERIODS), "UTC days to cover, today included (30d)."),
  excludeEstimated: optional(Keyword(["true", "false"]), "Leave out amounts that are estimates (false)."),
})

const { Number: Count, String: Name } = Schema

const Shares = <F extends Schema.Struct.Fields>(fields: F) =>
  Schema.Array(Schema.Struct({ ...fields, totalCostMicrodollars: Count, requestCount: Count }))

const Summary = Schema.Struct({
  totals: Schema.Struct({
    totalCostMicrodollars: Count,
    totalRequests: Count,
    totalInputTokens: Count,
    totalOutputTokens: Count,
    period: Name,
  }),
  daily: Schema.Array(Schema.Struct({ date: Name, totalCostMicrodollars: Count })),
  models: Shares({
    provider: Name,
    model: Name,
    inputTokens: Count,
    outputTokens: Count,
    cachedInputTokens: Count,
    reasoningTokens: Count,
  }),
  providers: Shares({ provider: Name }),
  sources: Shares({ source: Name }),
  traces: Shares({ traceId: Name }),
  keys: Shares({ apiKeyId: Name, keyName: Maybe(Name) }),
  tools: Shares({ model: Name, avgDurationMs: Count }),
  costBreakdown: Schema.Struct({ inputCost: Count, outputCost: Count, cachedCost: Count, reasoningCost: Count }),
})

const shareOf = ({ spentMicros, requests }: Pick<Measures, "spentMicros" | "requests">) => ({
  totalCostMicrodollars: spentMicros,
  requestCount: requests,
})

const addUp = <R>(rows: ReadonlyArray<R>, entryOf: (row: R) => readonly [name: string, micros: number]) => {
  const sums = new Map<string, number>()
  for (const [name, micros] of rows.map(entryOf)) sums.set(name, (sums.get(name) ?? 0) + micros)
  return [...sums]
}

/** The costliest groups, and then one that is named for how many others it sums. */
const bounded = <G extends Measures & { readonly name: string }>(groups: ReadonlyArray<G>) => {
  const { top, rest } = largest(groups, MAX_NAMES)
  return rest === null ? top : [...top, { ...rest, row: { provider: rest.name, model: rest.name } }]
}

const summarise = Effect.fnUntraced(function* (
  who: Caller,
  { period = "30d", excludeEstimated }: typeof SummaryQuery.Type,
) {
  const withEstimated = excludeEstimated !== "true"
  const counted = ({ estimated }: { readonly estimated: boolean }) => withEstimated || !estimated
  const { sinceDay, byDay, byKind } = yield* Reports.totals(who, Number.parseInt(period, 10))
  const traces = yield* Reports.traces(who, { sinceDay, limit: MAX_TRACES, withEstimated })
  const labels = yield* Access.keyLabels()
  const kinds = byKind.filter(counted)
  const tools = kinds.filter(({ eventType }) => eventType === "tool")
  const total = sumMeasures(kinds)
  const summary: typeof Summary.Type = {
    totals: {
      totalCostMicrodollars: total.spentMicros,
      totalRequests: total.requests,
      totalInputTokens: total.inputTokens,
      totalOutputTokens: total.outputTokens,
      period,
    },
    daily: addUp(byDay.filter(counted), ({ day, spentMicros }) => [day, spentMicros]).map(
      ([date, totalCostMicrodollars]) => ({ date, totalCostMicrodollars }),
    ),
    models: bounded(sumBy(kinds, ({ provider, model }) => JSON.stringify([provider, model]))).map((group) => ({
      provider: group.row.provider,
      model: group.row.model,
      ...shareOf(group),
      inputTokens: group.inputTokens,
      outputTokens: group.outputTokens,
      cachedInputTokens: group.cachedInputTokens,
      reasoningTokens: group.reasoningTokens,
    })),
    providers: bounded(sumBy(kinds, ({ provider }) => provider)).map((group) => ({
      provider: group.name,
      ...shareOf(group),
    })),
    sources: sumBy(kinds, ({ source }) => sourceOf(source)).map((group) => ({ source: group.name, ...shareOf(group) })),
    traces: traces.map((trace) => ({ traceId: trace.traceId, ...shareOf(trace) })),
    keys: sumBy(kinds, ({ keyId }) => keyId).map((group) => ({
      apiKeyId: shownEntityId("api_key", group.name),
      keyName: labels.get(group.name) ?? null,
      ...shareOf(group),
    })),
    tools: bounded(sumBy(tools, ({ model }) => model)).map((group) => ({
      model: group.name,
      ...shareOf(group),
      avgDurationMs: Math.round(group.durationMs / Math.max(1, group.timedRequests)),
    })),
    costBreakdown: {
      inputCost: total.inputMicros,
      outputCost: total.outputMicros,
      cachedCost: total.cachedMicros,
      reasoningCost: total.reasoningMicros,
    },
  }
  return summary
})

const declaration = {
  id: "nullspendSummariseCosts",
  method: "GET",
  path: "/api/cost-events/summary",
  summary: "The organisation's settled spending, by day, model, provider, key, source, trace and tool.",
  query: SummaryQuery,
} as const

export const summaryRoute = nullspendRoute(
  { ...declaration, reply: Schema.Struct({ data: Summary }) },
  ({ key, query }) => Effect.map(summarise(key, query), (data) => ({ body: { data } })),
)

const CostByName = Schema.Record({ key: Name, value: Count })

export const summaryAsMapsRoute = nullspendRoute(
  {
    ...declaration,
    reply: Schema.Struct({ data: Schema.Struct({ ...Summary.fields, models: CostByName, providers: CostByName }) }),
  },
  Effect.fnUntraced(function* ({ key, query }) {
    const summary = yield* summarise(key, query)
    const models = Object.fromEntries(addUp(summary.models, (row) => [row.model, row.totalCostMicrodollars]))
    const providers = Object.fromEntries(summary.providers.map((row) => [row.provider, row.totalCostMicrodollars]))
    return { body: { data: { ...summary, models, providers } } }
  }),
)
