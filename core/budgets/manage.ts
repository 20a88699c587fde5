import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { BUDGET_POLICIES, type Budget, type BudgetLine, ENTITY_TYPES, INTERVALS } from "../../ports/model/budget.ts"
import { Conflict, invalid, type NotFound, notFound } from "../../ports/model/errors.ts"
import { field, Keyword, Limit, optional, required, TAG_KEY, Text } from "../../ports/model/fields.ts"
import { newId } from "../../ports/model/id.ts"
import type { Actor } from "../../ports/model/key.ts"
import { Records } from "../../ports/records.ts"
import { type Draft, type Moment, observe, type Plan, transact } from "../ledger/transact.ts"
import { canonicalEntityId, labelOf, labelsMatchedBy, namedLabel } from "./labels.ts"
import { emptyCounter, lineOf } from "./lines.ts"
import { periodAt, timeZoneNamed } from "./period.ts"

/** All budgets travel in one database row when the settings change, and D1 caps a row at 2 MB. */
const MAX_BUDGETS = 2000

const TimeZone = field(Schema.String, "must be an IANA time zone, such as Europe/Paris", (name) =>
  name.length <= 64 ? timeZoneNamed(name.trim()) : undefined,
)

const policy = optional(
  Keyword(BUDGET_POLICIES),
  "Over the limit: strict_block blocks, soft_block asks, warn allows and notifies.",
)

export const NewBudget = Schema.Struct({
  entity_type: required(Keyword(ENTITY_TYPES), "What the budget counts spends by."),
  entity_id: optional(Text(321), "One entity, or * (the default) for a counter for each."),
  limit: required(Limit, "US dollars a period. 0 blocks every spend above 0."),
  reset_interval: optional(Schema.NullOr(Keyword(INTERVALS)), "The calendar period. null (the default) never resets."),
  time_zone: optional(TimeZone, "Where the periods begin (UTC)."),
  policy,
})

export const BudgetPatch = Schema.Struct({ limit: optional(Limit, "US dollars a period."), policy })

export const budgetIn = ({ standing }: Moment, id: string): Either.Either<Budget, NotFound> =>
  Either.fromNullable(
    standing.settings.budgets.find((budget) => budget.id === id),
    () => notFound("budget", id),
  )

export const budgetOf = (input: typeof NewBudget.Type, atMs: number): Budget => ({
  id: newId("budget", atMs),
  entityType: input.entity_type,
  entityId: canonicalEntityId(input.entity_type, input.entity_id ?? "*"),
  limitMicros: input.limit,
  resetInterval: input.reset_interval ?? null,
  timeZone: input.time_zone ?? "UTC",
  policy: input.policy ?? "strict_block",
  createdAtMs: atMs,
  updatedAtMs: atMs,
})

/** A new budget starts with what its period has already used. */
export const creationOf = (budget: Budget): Draft => {
  const period = periodAt(budget, budget.createdAtMs)
  const edit = { budget, seed: { ...period, match: labelsMatchedBy(budget) } }
  return { event: { type: "budget.created", budget }, edit, atMs: budget.createdAtMs, validUntilMs: period.endMs }
}

export const createBudget = (owner: Actor, input: typeof NewBudget.Type) => {
  const { entity_type: entityType, reset_interval: resetInterval = null } = input
  const entityId = canonicalEntityId(entityType, input.entity_id ?? "*")
  return transact(
    owner,
    { keyId: entityId },
    Effect.fnUntraced(function* ({ standing, nowMs }) {
      // A budget on an entity that can never occur would look like protection and give none.
      if (entityId !== "*" && entityType === "api_key" && standing.key?.role !== "agent") {
        return yield* invalid("entity_id", "must be the id of an agent key (key_…), or *")
      }
      if (
        entityId !== "*" &&
        entityType === "tag" &&
        !(entityId.includes("=") && TAG_KEY.test(entityId.replace(/=.*/s, "")))
      ) {
        return yield* invalid("entity_id", "must be key=value, or *")
      }
      if (standing.settings.budgets.length >= MAX_BUDGETS) {
        const message = `There are already ${MAX_BUDGETS} budgets. One budget with entity_id * covers every entity of a type.`
        return yield* new Conflict({ code: "limit_exceeded", message })
      }
      // One that never resets counts from its creation, which must therefore be later than every spend so far.
      const atMs = resetInterval === null ? Math.max(nowMs, standing.clockMs + 1) : nowMs
      const budget = budgetOf(input, atMs)
      const plan: Plan<Budget> = { result: budget, draft: creationOf(budget) }
      return plan
    }),
  )
}

export const updateBudget = (owner: Actor, id: string, patch: typeof BudgetPatch.Type) =>
  transact(owner, {}, (moment) =>
    Either.map(budgetIn(moment, id), (before): Plan<Budget> => {
      const budget = {
        ...before,
        limitMicros: patch.limit ?? before.limitMicros,
        policy: patch.policy ?? before.policy,
        updatedAtMs: moment.nowMs,
      }
      return { result: budget, draft: { event: { type: "budget.updated", budget }, edit: { budget } } }
    }),
  )

export const deleteBudget = (owner: Actor, id: string) =>
  transact(owner, {}, (moment) =>
    Either.map(
      budgetIn(moment, id),
      (budget): Plan<Budget> => ({
        result: budget,
        draft: { event: { type: "budget.deleted", budget }, edit: { deletedBudgetId: id } },
      }),
    ),
  )

export interface BudgetStatus {
  /** The counter with the least remaining. */
  readonly fullest: BudgetLine
  /** For a `*` budget, the entities that have used it this period, fullest first. */
  readonly entities: ReadonlyArray<BudgetLine>
}

export const statusesOf = Effect.fnUntraced(function* (budgets: ReadonlyArray<Budget>, nowMs: number, top = 100) {
  const records = yield* Records
  const counters = yield* records.fullestCounters(
    budgets.map(({ id }) => id),
    nowMs,
    top,
  )
  const lines = new Map(budgets.map((budget) => [budget.id, { budget, found: [] as BudgetLine[] }]))
  for (const counter of counters) {
    const entry = lines.get(counter.budgetId)
    entry?.found.push(lineOf(entry.budget, counter))
  }
  return [...lines.values()].map(({ budget, found }): BudgetStatus => {
    const label = namedLabel(budget)
    const fullest = found[0] ?? lineOf(budget, emptyCounter(budget, label ?? labelOf(budget.entityType, null), nowMs))
    return { fullest, entities: label === null ? found : [] }
  })
})

export const getBudget = Effect.fnUntraced(function* (id: string) {
  const moment = yield* observe({})
  const [status] = yield* statusesOf([yield* budgetIn(moment, id)], moment.nowMs)
  return status ?? (yield* notFound("budget", id))
})
