import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Budget } from "../../ports/model/budget.ts"
import type { Caller } from "../../ports/model/key.ts"
import { Tallies } from "../../ports/tallies.ts"
import { administer, can } from "../access/authority.ts"
import { entityIdOf } from "../budgets/labels.ts"
import { budgetIn, draftOf, observeBudgets, seedOf } from "../budgets/manage.ts"
import type { Plan } from "../ledger/transact.ts"

const MAX_SHOWN = 20

/** The first few counters of a budget that are not the sum of their spends. */
export const miscounted = Effect.fnUntraced(function* (owner: Caller, id: string) {
  yield* can(owner, "configure")
  const moment = yield* observeBudgets({})
  const budget = yield* budgetIn(moment, id)
  const found = yield* (yield* Tallies).miscounted(id, seedOf(budget, moment.nowMs), MAX_SHOWN)
  return found.map((each) => ({ ...each, entityId: entityIdOf(budget, each.label) }))
})

/** Makes each of its counters the sum of its spends again. Raises stay. */
export const recount = (owner: Caller, id: string) =>
  administer(owner, "configure", {}, (moment) =>
    Either.map(
      budgetIn(moment, id),
      (budget): Plan<Budget> => ({
        result: budget,
        draft: draftOf({ type: "budget.updated", budget, recounted: true }, moment.nowMs),
      }),
    ),
  )
