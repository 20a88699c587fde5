import * as Schema from "effect/Schema"
import { ACTION_STATUSES } from "../../../ports/model/action.ts"
import { field, Instant, Whole } from "../../../ports/model/fields.ts"
import { AnyObject } from "../../wire/common.ts"

// Only what the ports need of each reply, in every form that a deployment sends it.

const Count = Whole(0, Number.MAX_SAFE_INTEGER)
const Name = Schema.String

const OrNull = <A, I>(schema: Schema.Schema<A, I>) =>
  Schema.optionalWith(Schema.NullOr(schema), { default: () => null })

const Status = field(Schema.String, `must be one of ${ACTION_STATUSES.join(", ")}`, (text) =>
  ACTION_STATUSES.find((status) => status === text),
)

/** Safe to put in a path as it is. */
export const ActionId = field(Schema.String, "must be an action's id, such as ns_act_ and a UUID", (text) =>
  /^[\w-]{1,128}$/.test(text) ? text : undefined,
)

export const Created = Schema.Struct({ id: ActionId, status: Status, expiresAt: OrNull(Instant) })

/** A reply about another action must never pass for this one's approval. */
export const ActionWithId = (id: string) =>
  Schema.Struct({
    id: field(Name, `must be ${id}`, (text) => (text.toLowerCase() === id.toLowerCase() ? text : undefined)),
    actionType: Name,
    status: Status,
    createdAt: Instant,
    metadata: OrNull(AnyObject),
    approvedAt: OrNull(Instant),
    rejectedAt: OrNull(Instant),
    executedAt: OrNull(Instant),
    result: OrNull(AnyObject),
    errorMessage: OrNull(Name),
    rejectionReason: OrNull(Name),
    approvedAmountMicrodollars: OrNull(Count),
  })

export const BudgetFields = Schema.Struct({
  id: OrNull(Name),
  entityType: Name,
  entityId: Name,
  spendMicrodollars: Count,
  heldMicrodollars: OrNull(Count),
  policy: Name,
  resetInterval: OrNull(Name),
})

export const Budgets = Schema.Array(Schema.Struct({ ...BudgetFields.fields, maxBudgetMicrodollars: Count }))

export const BudgetStatus = Schema.Struct({
  entities: Schema.Array(Schema.Struct({ ...BudgetFields.fields, limitMicrodollars: Count })),
  unattendedRemainingMicrodollars: OrNull(Count),
})

export const Identity = Schema.Struct({ keyId: Name })

export const CostEvents = Schema.Array(
  Schema.Struct({
    provider: Name,
    model: Name,
    inputTokens: Count,
    outputTokens: Count,
    costMicrodollars: Count,
    durationMs: OrNull(Count),
    createdAt: Instant,
  }),
)

const totals = { totalCostMicrodollars: Count, totalRequests: Count }

const SummaryAsArrays = Schema.Struct({
  totals: Schema.Struct({ ...totals, totalInputTokens: OrNull(Count), totalOutputTokens: OrNull(Count) }),
  models: Schema.Array(
    Schema.Struct({
      provider: Name,
      model: Name,
      totalCostMicrodollars: Count,
      inputTokens: Count,
      outputTokens: Count,
    }),
  ),
  providers: Schema.Array(Schema.Struct({ provider: Name, totalCostMicrodollars: Count })),
})

const CostByName = Schema.Record({ key: Name, value: Count })

const SummaryAsMaps = Schema.Struct({
  totals: Schema.Struct({ ...totals, totalInputTokens: Count, totalOutputTokens: Count }),
  models: CostByName,
  providers: CostByName,
})

export const Summary = Schema.Union(SummaryAsArrays, SummaryAsMaps)

export const hasArrays = (summary: typeof Summary.Type): summary is typeof SummaryAsArrays.Type =>
  Array.isArray(summary.models)
