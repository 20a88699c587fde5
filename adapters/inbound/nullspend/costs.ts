import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Recorded } from "../../../core/gate/costs.ts"
import { Gate } from "../../../core/gate/service.ts"
import { isoTime } from "../../../core/ledger/time.ts"
import { invalid } from "../../../ports/model/errors.ts"
import { field, Keyword, optional, required, storable, Tags, Text, Tokens, Whole } from "../../../ports/model/fields.ts"
import { MAX_AMOUNT_MICROS } from "../../../ports/model/money.ts"
import { problemsOf } from "../../../ports/model/parser.ts"
import { GATE_SOURCES, type ReportedCost } from "../../../ports/model/spend.ts"
import { Maybe, Strings, Time } from "../../wire/common.ts"
import { bareEntityId, isPrefixedUuid } from "../../wire/nullspend.ts"
import {
  CostEvent,
  costEventsWhere,
  ESTIMATED_TAG,
  EVENT_PREFIX,
  eventIdOf,
  sourceOf,
  spendIdOf,
} from "./cost-event.ts"
import { BothWays, bothWays, nullspendRoute } from "./route.ts"

const Microdollars = Whole(0, MAX_AMOUNT_MICROS)

/** May be blank, which is the same as absent. */
const Name = field(Schema.String, "must be text of at most 200 characters", (text) =>
  text.length <= 200 ? storable(text.trim()) : undefined,
)

const TraceId = field(Schema.String, "must be 32 hexadecimal digits", (text) =>
  /^[0-9a-f]{32}$/i.test(text) ? text.toLowerCase() : undefined,
)

const NewCost = Schema.Struct({
  provider: required(Text(100), "Who was paid. Merchant budgets match it."),
  model: required(Text(200), "What was bought."),
  inputTokens: required(Tokens, "Cached tokens included."),
  outputTokens: required(Tokens, "Reasoning tokens included."),
  costMicrodollars: required(Microdollars, "Taken on trust."),
  cachedInputTokens: optional(Tokens, "Input tokens read from a cache."),
  reasoningTokens: optional(Tokens, "Output tokens spent on reasoning."),
  durationMs: optional(Whole(0, 1_000_000_000_000), "How long the call took."),
  sessionId: optional(Name, "For session budgets."),
  toolName: optional(Name, "The tool that was called."),
  toolServer: optional(Name, "The server of that tool."),
  idempotencyKey: optional(Name, "A cost with the same key and provider is counted once."),
  traceId: optional(TraceId, "The trace that the call belongs to."),
  eventType: optional(Keyword(["llm", "tool", "custom"]), "custom by default."),
  costBreakdown: optional(
    Schema.Struct({
      input: Microdollars,
      output: Microdollars,
      cached: Microdollars,
      reasoning: Schema.optional(Microdollars),
    }),
    "In microdollars.",
  ),
  tags: optional(Tags, "For tag budgets and filters. The key's own tags win."),
  customer: optional(Text(256), "For customer budgets. Default: the customer tag."),
}).annotations({ identifier: "NullSpendNewCost" })

const Batch = Schema.Struct({
  // Counted first, so that an oversize batch is refused before its events are read.
  events: Schema.Array(Schema.Unknown).pipe(
    Schema.filter((events) => (events.length >= 1 && events.length <= 100) || "must list 1 to 100 events", {
      jsonSchema: { minItems: 1, maxItems: 100, items: { $ref: "#/components/schemas/NullSpendNewCost" } },
    }),
    Schema.compose(Schema.Array(NewCost), { strict: false }),
  ),
})

const costOf = (
  event: typeof NewCost.Type,
  idempotencyKey: string | null,
  requestId = idempotencyKey,
): ReportedCost => {
  const { costMicrodollars, sessionId, customer, tags = {}, idempotencyKey: _, toolName, toolServer, ...usage } = event
  return {
    amountMicros: costMicrodollars,
    usage: {
      ...usage,
      toolName: toolName || undefined,
      toolServer: toolServer || undefined,
      requestId: requestId ?? `sdk_${crypto.randomUUID()}`,
    },
    sessionId: sessionId || null,
    customer: customer ?? null,
    tags,
    estimated: tags[ESTIMATED_TAG] === "true",
    idempotencyKey,
  }
}

/**
 * The SDKs give a batch only a header, so each event takes its key from that and its place. The request id adds the
 * batch's size, which makes a longer or shorter batch under the same header a conflict.
 */
const batchOf = (events: ReadonlyArray<typeof NewCost.Type>, header: string | undefined) =>
  events.map((event, index) =>
    event.idempotencyKey || header === undefined
      ? costOf(event, event.idempotencyKey || null)
      : costOf(event, `${header}\n${index}`, `${header}:${index + 1}/${events.length}`),
  )

/** What one batch stored shares a timestamp, which is how a replay finds its first answer again. */
const storedBy = (recorded: ReadonlyArray<Recorded>, replay: Recorded | undefined) => {
  const stored = recorded.filter(
    ({ spend, duplicate }) => !duplicate || spend.createdAtMs === replay?.spend.createdAtMs,
  )
  return [...new Set(stored.map(({ spend }) => eventIdOf(spend)))]
}

const Cursor = Schema.Struct({ createdAt: Time, id: Schema.String })

const readCursor = Schema.decodeOption(Schema.parseJson(Cursor))

const ListQuery = Schema.Struct({
  limit: optional(Whole(1, 100), "Events on a page (25)."),
  cursor: optional(
    field(Schema.String, "must be the cursor of the page before, as JSON", (text) => {
      const id = Option.getOrUndefined(readCursor(text))?.id ?? ""
      return isPrefixedUuid(EVENT_PREFIX, id) ? spendIdOf(id) : undefined
    }),
    "The cursor of the page before, as JSON.",
  ),
  requestId: optional(Text(300), "Only with this request id."),
  apiKeyId: optional(Text(128), "Only this key's."),
  model: optional(Text(200), "Only for this model."),
  provider: optional(Text(2048), "Only at this provider."),
  source: optional(Keyword(["proxy", "api", "mcp"]), "proxy is the LLM proxy, and api is everything else."),
  budgetStatus: optional(
    Keyword(["skipped", "approved", "denied"]),
    "approved passed the gate, and skipped was reported afterwards. A denial costs nothing, so it has no event.",
  ),
  traceId: optional(TraceId, "Only in this trace."),
  sessionId: optional(Text(256), "Only in this session."),
})

const sourcesFor = ({ source, budgetStatus }: typeof ListQuery.Type) =>
  source === undefined && budgetStatus === undefined
    ? undefined
    : ([...GATE_SOURCES, "report"] as const).filter(
        (each) =>
          (source === undefined || source === sourceOf(each)) &&
          (budgetStatus === undefined || budgetStatus === (each === "report" ? "skipped" : "approved")),
      )

const readTags = problemsOf(Tags, "error")

const tagsFor = (parameters: ReadonlyArray<readonly [string, string]>) => {
  const pairs = parameters.flatMap(([name, value]) => (name.startsWith("tag.") ? [[name.slice(4), value]] : []))
  const tags = Object.fromEntries(pairs)
  if (pairs.length === 0) return Either.right(undefined)
  if (Object.keys(tags).length < pairs.length) return Either.left(invalid("tag", "each must be given only once"))
  return Either.mapLeft(readTags(tags), ({ rule }) => invalid("tag", rule))
}

export const costRoutes = [
  nullspendRoute(
    {
      id: "nullspendReportCost",
      method: "POST",
      path: "/api/cost-events",
      summary: "Record money already spent, and charge its budgets. 200 if it was reported before.",
      body: NewCost,
      reply: BothWays({ id: Schema.String, createdAt: Time }),
      status: 201,
    },
    Effect.fnUntraced(function* ({ key, body, idempotencyKey }) {
      const [recorded] = yield* Gate.recordCosts(key, [costOf(body, idempotencyKey ?? (body.idempotencyKey || null))])
      if (recorded === undefined) return yield* Effect.dieMessage("a reported cost has no record")
      const { spend, duplicate } = recorded
      const replayed = duplicate && idempotencyKey !== undefined
      const created = { id: eventIdOf(spend), createdAt: isoTime(spend.createdAtMs) }
      return { body: bothWays(created), status: duplicate && !replayed ? 200 : 201, replayed }
    }),
  ),
  nullspendRoute(
    {
      id: "nullspendReportCosts",
      method: "POST",
      path: "/api/cost-events/batch",
      summary: "Record 1 to 100 costs, all or none.",
      body: Batch,
      reply: Schema.Struct({ inserted: Schema.Number, ids: Strings }),
      status: 201,
    },
    Effect.fnUntraced(function* ({ key, body: { events }, idempotencyKey }) {
      const recorded = yield* Gate.recordCosts(key, batchOf(events, idempotencyKey))
      const replay = recorded.find(({ duplicate }, index) => duplicate && !events[index]?.idempotencyKey)
      const ids = storedBy(recorded, replay)
      return { body: { inserted: ids.length, ids }, replayed: replay !== undefined }
    }),
  ),
  nullspendRoute(
    {
      id: "nullspendListCosts",
      method: "GET",
      path: "/api/cost-events",
      summary: "The organisation's settled spends, newest first. Also filters by tag.<key>=<value>.",
      query: ListQuery,
      reply: Schema.Struct({ data: Schema.Array(CostEvent), cursor: Maybe(Cursor) }),
    },
    Effect.fnUntraced(function* ({ key, query, parameters }) {
      const { limit = 25, apiKeyId, source: _source, budgetStatus: _status, ...filter } = query
      const { data, cursor } = yield* costEventsWhere(key, {
        ...filter,
        limit,
        keyId: apiKeyId && bareEntityId("api_key", apiKeyId),
        sources: sourcesFor(query),
        tags: yield* tagsFor(parameters),
      })
      const last = cursor === null ? undefined : data.at(-1)
      return { body: { data, cursor: last ? { createdAt: last.createdAt, id: last.id } : null } }
    }),
  ),
]
