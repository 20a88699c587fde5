import type { Counter } from "../../../../ports/model/budget.ts"
import { innerMap, type State } from "./state.ts"

export const counterIn = (
  state: State,
  { label, budgetId, startMs }: Pick<Counter, "label" | "budgetId" | "startMs">,
) => {
  const counter = state.counters.get(label)?.get(budgetId)
  return counter?.startMs === startMs ? counter : { spentMicros: 0, heldMicros: 0, raisedMicros: 0, alertedPercent: 0 }
}

export const addToCounter = (state: State, delta: Counter): void => {
  const stored = counterIn(state, delta)
  innerMap(state.counters, delta.label).set(delta.budgetId, {
    budgetId: delta.budgetId,
    label: delta.label,
    startMs: delta.startMs,
    endMs: delta.endMs,
    spentMicros: stored.spentMicros + delta.spentMicros,
    heldMicros: stored.heldMicros + delta.heldMicros,
    raisedMicros: stored.raisedMicros + delta.raisedMicros,
    alertedPercent: Math.max(stored.alertedPercent, delta.alertedPercent),
  })
}

export const dropCounters = (state: State, unwanted: (counter: Counter) => boolean): void => {
  for (const [label, counters] of state.counters) {
    for (const counter of counters.values()) if (unwanted(counter)) counters.delete(counter.budgetId)
    if (counters.size === 0) state.counters.delete(label)
  }
}
