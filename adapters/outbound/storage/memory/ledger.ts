import * as Effect from "effect/Effect"
import {
  type Change,
  type CounterGuard,
  Ledger,
  type Seed,
  type SettingsEdit,
  type Standing,
  type StandingQuery,
} from "../../../../ports/ledger.ts"
import type { Action } from "../../../../ports/model/action.ts"
import type { Counter } from "../../../../ports/model/budget.ts"
import { GuardRefused } from "../../../../ports/model/errors.ts"
import { firstIdAt } from "../../../../ports/model/id.ts"
import { sumMeasures } from "../../../../ports/model/totals.ts"
import { makeWaiters } from "../waiters.ts"
import { innerMap, nameOf, type State } from "./state.ts"

const latestAction = (state: State, keyId: string | undefined, fingerprint: string | undefined): Action | null =>
  state.actions.get(state.latestActionIds.get(keyId ?? "")?.get(fingerprint ?? "")) ?? null

const pendingCount = (state: State, keyId: string | undefined, nowMs: number): number => {
  let count = 0
  for (const expiresAtMs of state.pending.get(keyId ?? "")?.values() ?? [])
    if (expiresAtMs > Math.max(nowMs, state.clockMs)) count++
  return count
}

/** The rows that exist under these names, once each. A loop, since flatMap is several times slower. */
const found = <A>(names: ReadonlyArray<string | undefined>, get: (name: string) => A | undefined): Array<A> => {
  const rows: Array<A> = []
  for (const name of names.length > 1 ? new Set(names) : names) {
    const row = name === undefined ? undefined : get(name)
    if (row !== undefined) rows.push(row)
  }
  return rows
}

const standing = (state: State, query: StandingQuery): Standing => {
  const { keyId, spendIds = [], receiptNames = [] } = query
  const receipts = found(receiptNames, (name) => state.receipts.get(keyId ?? "")?.get(name))
  const refs = receipts.map(({ ref }) => ref)
  const asked = found(spendIds, (id) => state.spends.get(id))
  const counted = new Set<Map<string, Counter> | undefined>()
  for (const label of query.labels ?? []) counted.add(state.counters.get(label))
  for (const { labels } of asked) for (const label of labels) counted.add(state.counters.get(label))
  const counters: Array<Counter> = []
  for (const byBudget of counted) if (byBudget) for (const counter of byBudget.values()) counters.push(counter)
  return {
    clockMs: state.clockMs,
    totalMicros: state.totalMicros,
    settings: state.settings,
    key: state.keys.get(keyId ?? "") ?? null,
    counters,
    receipts,
    spends: refs.length === 0 ? asked : found([...spendIds, ...refs], (id) => state.spends.get(id)),
    actions: found([query.actionId, ...refs], (id) => state.actions.get(id)),
    latestAction: query.fingerprint === undefined ? null : latestAction(state, keyId, query.fingerprint),
    pendingCount: pendingCount(state, keyId, query.nowMs),
  }
}

const counterIn = (state: State, { label, budgetId, startMs }: Pick<Counter, "label" | "budgetId" | "startMs">) => {
  const counter = state.counters.get(label)?.get(budgetId)
  return counter?.startMs === startMs ? counter : { spentMicros: 0, heldMicros: 0, raisedMicros: 0, alertedPercent: 0 }
}

const withinGuard = (state: State, guard: CounterGuard): boolean => {
  const { spentMicros, heldMicros, raisedMicros, alertedPercent } = counterIn(state, guard)
  const used = spentMicros + heldMicros - raisedMicros
  return (
    used >= guard.minUsedMicros &&
    used <= guard.maxUsedMicros &&
    spentMicros <= guard.maxSpentMicros &&
    alertedPercent <= guard.maxAlertedPercent
  )
}

const guardsHold = (state: State, change: Change): boolean => {
  const { entry, action, latestAction: expected, pendingBelow } = change
  const latest = expected && latestAction(state, expected.keyId, expected.fingerprint)
  const follows = (stored: { revision: number } | undefined, revision: number) =>
    (stored?.revision ?? -1) === revision - 1
  return (
    entry.settingsVersion === state.settings.version &&
    state.clockMs < (change.validUntilMs ?? Infinity) &&
    state.totalMicros + (change.totalMicros ?? 0) <= Number.MAX_SAFE_INTEGER &&
    (change.counterGuards ?? []).every((guard) => withinGuard(state, guard)) &&
    latest?.id === expected?.seen?.id &&
    latest?.revision === expected?.seen?.revision &&
    (!pendingBelow || pendingCount(state, pendingBelow.keyId, entry.atMs) < pendingBelow.count) &&
    (change.spends ?? []).every(({ id, revision }) => follows(state.spends.get(id), revision)) &&
    (!action || follows(state.actions.get(action.id), action.revision)) &&
    (change.receipts ?? []).every(({ keyId, name }) => !state.receipts.get(keyId)?.has(name))
  )
}

const addToCounter = (state: State, delta: Counter): void => {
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

const seedCounters = (state: State, budgetId: string, { match, startMs, endMs }: Seed): void => {
  for (const { status, amountMicros, labels } of state.spends.descending(undefined, firstIdAt("spend", startMs))) {
    if (amountMicros === 0) continue
    const amounts = {
      spentMicros: status === "settled" ? amountMicros : 0,
      heldMicros: status === "held" ? amountMicros : 0,
    }
    for (const label of labels.filter((each) =>
      "label" in match ? each === match.label : each.startsWith(match.prefix),
    )) {
      addToCounter(state, { budgetId, label, startMs, endMs, ...amounts, raisedMicros: 0, alertedPercent: 0 })
    }
  }
}

const dropCounters = (state: State, unwanted: (counter: Counter) => boolean): void => {
  for (const [label, counters] of state.counters) {
    for (const counter of counters.values()) if (unwanted(counter)) counters.delete(counter.budgetId)
    if (counters.size === 0) state.counters.delete(label)
  }
}

const applyEdit = (state: State, edit: SettingsEdit): void => {
  const settings = { ...state.settings, version: state.settings.version + 1 }
  const others = (id: string) => settings.budgets.filter((budget) => budget.id !== id)
  if ("key" in edit) {
    state.keys.set(edit.key.id, edit.key)
    if (edit.secretHash !== undefined) state.keyIdsByHash.set(edit.secretHash, edit.key.id)
  } else if ("budget" in edit) {
    settings.budgets = [...others(edit.budget.id), edit.budget].sort((a, b) => (a.id < b.id ? -1 : 1))
    if (edit.seed) seedCounters(state, edit.budget.id, edit.seed)
  } else if ("deletedBudgetId" in edit) {
    settings.budgets = others(edit.deletedBudgetId)
    dropCounters(state, ({ budgetId }) => budgetId === edit.deletedBudgetId)
  } else Object.assign(settings, edit)
  state.settings = settings
}

const putAction = (state: State, action: Action): void => {
  state.actions.put(action)
  if (action.revision === 0) innerMap(state.latestActionIds, action.keyId).set(action.fingerprint, action.id)
  const pending = innerMap(state.pending, action.keyId)
  if (action.status === "pending") pending.set(action.id, action.expiresAtMs)
  for (const [id, expiresAtMs] of pending) {
    if (expiresAtMs <= state.clockMs || (id === action.id && action.status !== "pending")) pending.delete(id)
  }
}

const apply = (state: State, change: Change): void => {
  const { entry } = change
  if (state.keepsJournal) {
    state.entryIds.add(entry.id)
    state.journal.push({ sequence: state.journal.length + 1, ...entry })
  }
  state.clockMs = Math.max(state.clockMs, entry.atMs)
  state.totalMicros += change.totalMicros ?? 0
  for (const delta of change.counters ?? []) addToCounter(state, delta)
  for (const spend of change.spends ?? []) {
    state.spends.put(spend)
    if (spend.status === "held") state.heldIds.add(spend.id)
    else state.heldIds.delete(spend.id)
  }
  for (const receipt of change.receipts ?? []) innerMap(state.receipts, receipt.keyId).set(receipt.name, receipt)
  for (const delta of change.totals ?? []) {
    const name = nameOf(delta.day, delta.kind, delta.traceId)
    const stored = state.totals.get(name)
    state.totals.set(name, stored ? { ...delta, measures: sumMeasures([stored.measures, delta.measures]) } : delta)
  }
  if (change.action) putAction(state, change.action)
  if (change.edit) applyEdit(state, change.edit)
}

export const memoryLedger = (state: State) => {
  const waiters = makeWaiters()
  const refused = Effect.fail(new GuardRefused())
  return Ledger.of({
    standing: (query) => Effect.sync(() => standing(state, query)),
    // Yielding lets other fibers in between a read and its write, as a real store would.
    commit: (change) =>
      Effect.flatMap(Effect.yieldNow(), () => {
        if (state.entryIds.has(change.entry.id)) return Effect.void
        if (!guardsHold(state, change)) return refused
        apply(state, change)
        waiters.wakeFor(change)
        return Effect.void
      }),
    decided: (actionId, withinMs) =>
      waiters.wait(actionId, () =>
        Effect.suspend(() =>
          state.actions.get(actionId)?.status === "pending" ? Effect.sleep(withinMs) : Effect.void,
        ),
      ),
    dropEndedCounters: Effect.sync(() => dropCounters(state, ({ endMs }) => endMs <= state.clockMs)),
  })
}
