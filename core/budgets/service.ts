import * as Effect from "effect/Effect"
import { Ledger } from "../../ports/ledger.ts"
import type { Caller } from "../../ports/model/key.ts"
import { Records } from "../../ports/records.ts"
import { layerOf, type Methods, serviceOr, traced } from "../ledger/service.ts"
import { createBudget, deleteBudget, updateBudget } from "./manage.ts"
import { budgetsOfAgent, budgetsSeenBy, getBudget, listBudgets, listEntities } from "./status.ts"

const useCases = traced("Budgets", {
  create: createBudget,
  update: updateBudget,
  remove: deleteBudget,
  get: (who: Caller, id: string) => getBudget(id, who),
  list: listBudgets,
  entities: listEntities,
  /** What binds every call of this agent. */
  binding: budgetsOfAgent,
  seenBy: budgetsSeenBy,
})

/** The limits that agents cannot edit, and how much of each is used. */
export class Budgets extends Effect.Tag("spendgate/Budgets")<Budgets, Methods<typeof useCases>>() {
  static readonly layer = layerOf(Budgets, useCases, [Ledger, Records])
}

export const budgets = serviceOr(Budgets, useCases)
