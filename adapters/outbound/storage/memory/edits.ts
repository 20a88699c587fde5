import type { BudgetEdit, Rewind, Seed, SettingsEdit } from "../../../../ports/ledger.ts"
import type { Counter } from "../../../../ports/model/budget.ts"
import { firstIdAt } from "../../../../ports/model/id.ts"
import { addToCounter, dropCounters } from "./counters.ts"
import { innerMap, type State } from "./state.ts"

const countedUnder = ({ match, unnamedLabel }: Seed, labels: ReadonlyArray<string>): ReadonlyArray<string> => {
  if ("label" in match) return labels.filter((label) => label === match.label)
  const named = labels.filter((label) => label.startsWith(match.prefix) && label !== match.prefix)
  return named.length > 0 || unnamedLabel === null ? named : [unnamedLabel ?? match.prefix]
}

const updateCounters = (state: State, budgetId: string, update: (counter: Counter) => Partial<Counter>): void => {
  for (const counters of state.counters.values()) {
    const counter = counters.get(budgetId)
    if (counter !== undefined) counters.set(budgetId, { ...counter, ...update(counter) })
  }
}

/** What the period's spends come to, by label. */
export const sumsFor = (state: State, seed: Seed) => {
  const sums = new Map<string, { spentMicros: number; heldMicros: number }>()
  for (const { status, amountMicros, labels } of state.spends.descending(undefined, firstIdAt("spend", seed.startMs))) {
    for (const label of amountMicros === 0 ? [] : countedUnder(seed, labels)) {
      const sum = sums.get(label) ?? { spentMicros: 0, heldMicros: 0 }
      sum[status === "held" ? "heldMicros" : "spentMicros"] += amountMicros
      sums.set(label, sum)
    }
  }
  return sums
}

const recount = (state: State, budgetId: string, seed: Seed, nowMs: number): void => {
  const { startMs, endMs } = seed
  dropCounters(
    state,
    (each) =>
      each.budgetId === budgetId &&
      (each.endMs <= nowMs ||
        countedUnder(seed, [each.label]).length === 0 ||
        (each.raisedMicros === 0 && each.startMs !== startMs)),
  )
  updateCounters(state, budgetId, (counter) => ({
    startMs,
    endMs,
    spentMicros: 0,
    heldMicros: 0,
    alertedPercent: counter.startMs === startMs ? counter.alertedPercent : 0,
  }))
  for (const [label, amounts] of sumsFor(state, seed))
    addToCounter(state, { budgetId, label, startMs, endMs, ...amounts, raisedMicros: 0, alertedPercent: 0 })
}

const budgetsBut = ({ settings }: State, id: string) => settings.budgets.filter((budget) => budget.id !== id)

const putBudget = (state: State, { budget, seed, entityLimits = [] }: BudgetEdit, nowMs: number): void => {
  const budgets = [...budgetsBut(state, budget.id), budget].sort((a, b) => (a.id < b.id ? -1 : 1))
  state.settings = { ...state.settings, budgets }
  if (seed) recount(state, budget.id, seed, nowMs)
  for (const { label, limitMicros } of entityLimits) {
    if (limitMicros === null) state.entityLimits.get(label)?.delete(budget.id)
    else innerMap(state.entityLimits, label).set(budget.id, { budgetId: budget.id, label, limitMicros })
  }
}

const moveVersion = (state: State): void => {
  state.settings = { ...state.settings, version: state.settings.version + 1 }
}

export const applyEdit = (state: State, edit: SettingsEdit, nowMs: number): void => {
  if ("key" in edit) {
    state.keys.set(edit.key.id, edit.key)
    if (edit.secretHash !== undefined) state.keyIdsByHash.set(edit.secretHash, edit.key.id)
    if (edit.keepsVersion) return
  } else if ("budget" in edit) putBudget(state, edit, nowMs)
  else if ("deletedBudgetId" in edit) {
    state.settings = { ...state.settings, budgets: budgetsBut(state, edit.deletedBudgetId) }
    dropCounters(state, ({ budgetId }) => budgetId === edit.deletedBudgetId)
    for (const limits of state.entityLimits.values()) limits.delete(edit.deletedBudgetId)
  } else state.settings = { ...state.settings, ...edit }
  moveVersion(state)
}

export const applyRewind = (state: State, { recounts, carried }: Rewind, nowMs: number): void => {
  state.clockMs = nowMs
  for (const edit of recounts) putBudget(state, edit, nowMs)
  updateCounters(state, carried.budgetId, ({ startMs }) => (startMs > nowMs ? carried : {}))
  moveVersion(state)
}
