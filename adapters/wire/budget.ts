import * as Schema from "effect/Schema"
import type { BudgetStatus } from "../../core/budgets/manage.ts"
import { resetsAtMs } from "../../core/budgets/period.ts"
import { isoTime, isoTimeOrNull } from "../../core/ledger/time.ts"
import { BUDGET_POLICIES, type Budget, type BudgetLine, ENTITY_TYPES, INTERVALS } from "../../ports/model/budget.ts"
import { toUsd } from "../../ports/model/money.ts"
import { Maybe, Time, Usd } from "./common.ts"

const BudgetFields = Schema.Struct({
  id: Schema.String,
  entity_type: Schema.Literal(...ENTITY_TYPES),
  entity_id: Schema.String,
  limit: Usd,
  reset_interval: Maybe(Schema.Literal(...INTERVALS)),
  time_zone: Schema.String,
  policy: Schema.Literal(...BUDGET_POLICIES),
})

export const presentBudgetFields = (budget: Budget, entityId = budget.entityId): typeof BudgetFields.Type => ({
  id: budget.id,
  entity_type: budget.entityType,
  entity_id: entityId,
  limit: toUsd(budget.limitMicros),
  reset_interval: budget.resetInterval,
  time_zone: budget.timeZone,
  policy: budget.policy,
})

const Figures = Schema.Struct({
  raised: Usd.annotations({ description: "Granted on top of the limit, for this period." }),
  spent: Usd,
  held: Usd,
  remaining: Usd,
  resets_at: Maybe(Time),
})

const presentFigures = ({ counter, remainingMicros }: BudgetLine): typeof Figures.Type => ({
  raised: toUsd(counter.raisedMicros),
  spent: toUsd(counter.spentMicros),
  held: toUsd(counter.heldMicros),
  remaining: toUsd(remainingMicros),
  resets_at: isoTimeOrNull(resetsAtMs(counter)),
})

/** A budget as it stands for one entity. */
export const LineReply = Schema.Struct({ ...BudgetFields.fields, ...Figures.fields }).annotations({
  identifier: "BudgetLine",
})

export const presentLine = (line: BudgetLine): typeof LineReply.Type =>
  Object.assign(presentBudgetFields(line.budget, line.entityId), presentFigures(line))

export const BudgetReply = Schema.Struct({
  ...LineReply.fields,
  created_at: Time,
  entities: Schema.Array(Schema.Struct({ entity_id: Schema.String, ...Figures.fields })),
}).annotations({ identifier: "Budget" })

export const presentBudget = ({ fullest, entities }: BudgetStatus): typeof BudgetReply.Type => ({
  ...presentBudgetFields(fullest.budget),
  ...presentFigures(fullest),
  created_at: isoTime(fullest.budget.createdAtMs),
  entities: entities.map((line) => ({ entity_id: line.entityId, ...presentFigures(line) })),
})
