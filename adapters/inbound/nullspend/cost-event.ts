import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Access } from "../../../core/access/service.ts"
import { isoTime } from "../../../core/ledger/time.ts"
import { Reports } from "../../../core/reports/service.ts"
import type { Caller } from "../../../ports/model/key.ts"
import type { PageQuery } from "../../../ports/model/page.ts"
import { reportedAs, type Spend } from "../../../ports/model/spend.ts"
import type { SpendFilter } from "../../../ports/records.ts"
import { Maybe, mapPage, TagMap, Time } from "../../wire/common.ts"
import { isPrefixedUuid, shownEntityId } from "../../wire/nullspend.ts"

export const EVENT_PREFIX = "ns_evt_"
export const ESTIMATED_TAG = "_ns_estimated"

export const eventIdOf = ({ id }: Spend): string => id.replace("spd_", EVENT_PREFIX)

export const spendIdOf = (eventId: string): string => eventId.toLowerCase().replace(EVENT_PREFIX, "spd_")

export const sourceOf = (source: Spend["source"]) => (source === "llm" ? "proxy" : "api")

export const CostEvent = Schema.Struct({
  id: Schema.String,
  requestId: Schema.String,
  provider: Schema.String,
  model: Schema.String,
  inputTokens: Schema.Number,
  outputTokens: Schema.Number,
  cachedInputTokens: Schema.Number,
  reasoningTokens: Schema.Number,
  costMicrodollars: Schema.Number,
  createdAt: Time,
  source: Schema.Literal("proxy", "api"),
  tags: TagMap,
  apiKeyId: Schema.String,
  keyName: Maybe(Schema.String),
  durationMs: Maybe(Schema.Number),
  traceId: Maybe(Schema.String),
  sessionId: Maybe(Schema.String),
  customerId: Maybe(Schema.String),
  budgetStatus: Schema.Null,
  stopReason: Schema.Null,
  estimatedCostMicrodollars: Schema.Null,
  costBreakdown: Maybe(
    Schema.Struct({
      input: Schema.Number,
      output: Schema.Number,
      cached: Schema.Number,
      reasoning: Schema.optional(Schema.Number),
    }),
  ),
  eventType: Schema.String,
  toolName: Maybe(Schema.String),
  toolServer: Maybe(Schema.String),
}).annotations({ identifier: "NullSpendCostEvent" })

const presentEvent = (spend: Spend, keyName: string | null): typeof CostEvent.Type => {
  const { usage } = spend
  return {
    id: eventIdOf(spend),
    requestId: usage.requestId ?? spend.id,
    ...reportedAs(spend),
    inputTokens: usage.inputTokens ?? 0,
    outputTokens: usage.outputTokens ?? 0,
    cachedInputTokens: usage.cachedInputTokens ?? 0,
    reasoningTokens: usage.reasoningTokens ?? 0,
    costMicrodollars: spend.amountMicros,
    createdAt: isoTime(spend.createdAtMs),
    source: sourceOf(spend.source),
    tags: spend.estimated ? { ...spend.tags, [ESTIMATED_TAG]: "true" } : spend.tags,
    apiKeyId: shownEntityId("api_key", spend.keyId),
    keyName,
    durationMs: usage.durationMs ?? null,
    traceId: usage.traceId ?? null,
    sessionId: spend.sessionId,
    customerId: spend.customer,
    budgetStatus: null,
    stopReason: null,
    estimatedCostMicrodollars: null,
    costBreakdown: usage.costBreakdown ?? null,
    toolName: usage.toolName ?? null,
    toolServer: usage.toolServer ?? null,
  }
}

/** A spend with no request id shows its own id as one, so that filter must find it too. */
const settledSpends = Effect.fnUntraced(function* (who: Caller, query: SpendFilter & PageQuery) {
  const page = yield* Reports.spends(who, { ...query, status: "settled" })
  const { requestId = "", ...rest } = query
  if (page.data.length > 0 || query.cursor !== undefined || !isPrefixedUuid("spd_", requestId)) return page
  // Any longer text sorts just after the id, so the page starts at it.
  const { data } = yield* Reports.spends(who, { ...rest, status: "settled", cursor: `${requestId}0`, limit: 1 })
  return { data: data.filter(({ id }) => id === requestId), cursor: null }
})

/** Every settled spend is a cost event, however it reached the ledger. */
export const costEventsWhere = Effect.fnUntraced(function* (who: Caller, query: SpendFilter & PageQuery) {
  const page = yield* settledSpends(who, query)
  const labels = yield* Access.keyLabels()
  return mapPage(page, (spend) => presentEvent(spend, labels.get(spend.keyId) ?? null))
})
