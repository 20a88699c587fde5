import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { remember } from "../../../core/ledger/memo.ts"
import { NotFound } from "../../../ports/model/errors.ts"
import type { Micros } from "../../../ports/model/money.ts"
import type { ActionState, IncreaseRequest } from "../../../ports/proposals.ts"
import type { BudgetReport, BudgetRow } from "../../../ports/reports.ts"
import { bareEntityId } from "../../wire/nullspend.ts"

type Budgets = BudgetReport["Type"]

const remainingOf = (row: BudgetRow) => Math.max(0, row.limitMicros - row.spentMicros - row.heldMicros)

const tightest = (rows: ReadonlyArray<BudgetRow>) => rows.toSorted((a, b) => remainingOf(a) - remainingOf(b))[0]

/** NullSpend looks for the budget only once a human approves, so a miss must be caught before anyone is asked. */
export const findTarget = Effect.fnUntraced(function* (budgets: Budgets, request: IncreaseRequest) {
  const { budgetId } = request
  const type = request.entityType?.toLowerCase()
  const entityId = request.entityId === "unknown" || request.entityId === "*" ? undefined : request.entityId
  const matches = (row: BudgetRow) =>
    (budgetId === undefined || row.budgetId === budgetId) &&
    (type === undefined || row.entityType === type) &&
    (entityId === undefined || bareEntityId(row.entityType, row.entityId) === bareEntityId(row.entityType, entityId))

  const { rows: mine } = yield* budgets.mine
  const blocking = tightest(mine.filter(({ policy }) => policy !== "warn"))
  const own = tightest(mine.filter(matches))
  const named = budgetId !== undefined || entityId !== undefined
  let target: BudgetRow | undefined
  if (!named && type === undefined) target = blocking
  // `api_key` is what NullSpend's clients send when they name nothing.
  else if (!named && type === "api_key") target = own ?? blocking
  else if (!named && type === "user") target = own
  else target = own ?? tightest((yield* budgets.all).filter(matches))
  if (target !== undefined) return target

  const wanted = [budgetId, type, entityId].filter((part) => part !== undefined).join(" ")
  return yield* new NotFound({
    code: "budget_entity_not_found",
    message: `There is no ${wanted ? `budget for ${JSON.stringify(wanted)}` : "blocking budget on this key"} to increase. List the budgets with get_budgets, and name one by its budgetId.`,
  })
})

export const increasePayload = (target: BudgetRow, { amountMicros, reason }: IncreaseRequest) => ({
  entityType: target.entityType,
  entityId: bareEntityId(target.entityType, target.entityId),
  requestedAmountMicrodollars: amountMicros,
  currentLimitMicrodollars: target.limitMicros,
  currentSpendMicrodollars: target.spentMicros,
  reason,
  // For SpendGate, where one entity may have several budgets.
  ...(target.budgetId !== null && { budgetId: target.budgetId }),
})

const sameEntity = (a: BudgetRow, b: BudgetRow) => a.entityType === b.entityType && a.entityId === b.entityId

/** NullSpend does not say how much it granted, so that is read off the budget's limit, before and after. */
export const watchGrants = (budgets: Budgets) => {
  const open = new Map<string, { readonly target: BudgetRow; readonly expiresAtMs: number; overlapped: boolean }>()
  const granted = new Map<string, Micros>()

  const limitNow = Effect.fnUntraced(function* (target: BudgetRow) {
    const find = (rows: ReadonlyArray<BudgetRow>) => rows.find((row) => sameEntity(row, target))
    return (find((yield* budgets.mine).rows) ?? find(yield* budgets.all))?.limitMicros ?? 0
  })

  return {
    watch: Effect.fnUntraced(function* (actionId: string, target: BudgetRow, expiresAtMs: number) {
      const nowMs = yield* Clock.currentTimeMillis
      // With two increases open on one budget, a rise could be either's.
      const rivals = [...open.values()].filter((each) => sameEntity(each.target, target) && each.expiresAtMs > nowMs)
      for (const rival of rivals) rival.overlapped = true
      remember(open, actionId, { target, expiresAtMs, overlapped: rivals.length > 0 })
    }),
    withGrant: Effect.fnUntraced(function* (action: ActionState) {
      const watched = open.get(action.id)
      if (watched !== undefined && action.status !== "pending") {
        const approved = action.status !== "rejected" && action.status !== "expired"
        if (approved && action.grantedMicros === null && !watched.overlapped) {
          // The approval stands even if its size cannot be read.
          const riseMicros =
            (yield* Effect.orElseSucceed(limitNow(watched.target), () => 0)) - watched.target.limitMicros
          if (riseMicros > 0) remember(granted, action.id, riseMicros)
        }
        open.delete(action.id)
      }
      const state: ActionState = { ...action, grantedMicros: action.grantedMicros ?? granted.get(action.id) ?? null }
      return state
    }),
  }
}
