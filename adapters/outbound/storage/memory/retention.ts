import * as Effect from "effect/Effect"
import { GuardRefused } from "../../../../ports/model/errors.ts"
import { firstIdAt, ID_PREFIX } from "../../../../ports/model/id.ts"
import { type Drop, type Progress, Retention } from "../../../../ports/retention.ts"
import { indexAfter, type State } from "./state.ts"

const madeBefore = (ref: string, beforeMs: number) =>
  (["spend", "action"] as const).some((kind) => ref > ID_PREFIX[kind] && ref < firstIdAt(kind, beforeMs))

const apply = (state: State, { receipts = [], spends = [], rollups = [], actionIds = [], sequences = [] }: Drop) => {
  for (const { keyId, name } of receipts) state.receipts.get(keyId)?.delete(name)
  state.spends.delete(spends.map(({ id }) => id))
  for (const rollup of rollups) state.spends.put(rollup)
  for (const id of actionIds) {
    const action = state.actions.get(id)
    const latest = action && state.latestActionIds.get(action.keyId)
    if (action && latest?.get(action.fingerprint) === id) latest.delete(action.fingerprint)
  }
  state.actions.delete(actionIds)
  for (const sequence of sequences)
    for (const { id } of state.journal.splice(indexAfter(state, sequence - 1), 1)) state.entryIds.delete(id)
}

export const memoryRetention = (state: State) => {
  let progress: Progress | null = null
  return Retention.of({
    progress: Effect.sync(() => progress),
    // Those before the cursor are gone, so it is not needed.
    receiptsBefore: (beforeMs, _, limit) =>
      Effect.sync(() =>
        [...state.receipts.values()]
          .flatMap((byName) =>
            [...byName.values()].filter(
              ({ ref }) => madeBefore(ref, beforeMs) && (state.actions.get(ref)?.expiresAtMs ?? 0) < beforeMs,
            ),
          )
          .slice(0, limit),
      ),
    // Here a trace's total is a part of its day's, which stays.
    tracesBefore: () => Effect.succeed([]),
    drop: (step) =>
      Effect.suspend(() => {
        const unchanged = step.spends?.every(({ id, revision }) => state.spends.get(id)?.revision === revision) ?? true
        if (!unchanged || step.progress.revision !== (progress?.revision ?? -1) + 1) return new GuardRefused()
        apply(state, step)
        progress = step.progress
        return Effect.void
      }),
  })
}
