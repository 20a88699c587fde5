import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { makeMemoryStorage } from "../../adapters/outbound/storage/memory/storage.ts"
import { type Alternative, makeReplayer, type Replayed } from "../../core/policy/backtest.ts"
import type { StoredEntry } from "../../ports/model/journal.ts"
import type { Micros } from "../../ports/model/money.ts"
import { clockAt } from "./clock.ts"
import { gateDefaults } from "./layer.ts"

export interface BacktestTotals {
  readonly entries: number
  readonly decisions: number
  readonly differences: number
  /** The money approved, as it was and as it would have been. */
  readonly approvedMicros: { readonly was: Micros; readonly would: Micros }
}

/**
 * Replays a whole journal, oldest first, under another policy or other budgets, and reports each decision that would
 * have had another verdict as it comes to it. It works on a scratch ledger in memory, and changes nothing.
 */
export const backtest = async (
  journal: AsyncIterable<StoredEntry> | Iterable<StoredEntry>,
  alternative: Alternative,
  onDifference: (difference: Replayed) => void,
): Promise<BacktestTotals> => {
  let nowMs = 0
  const scratch = Layer.succeedContext(makeMemoryStorage({ keepJournal: false }))
  const runtime = ManagedRuntime.make(Layer.mergeAll(scratch, gateDefaults(), Layer.setClock(clockAt(() => nowMs))))
  const replay = makeReplayer(alternative)
  const totals = { entries: 0, decisions: 0, differences: 0, approvedMicros: { was: 0, would: 0 } }
  for await (const entry of journal) {
    nowMs = entry.atMs
    totals.entries++
    const replayed = await runtime.runPromise(Effect.orDie(replay(entry)))
    if (replayed === null) continue
    totals.decisions++
    totals.approvedMicros.was += replayed.heldMicros.was
    totals.approvedMicros.would += replayed.heldMicros.would
    if (replayed.was.verdict === replayed.would.verdict) continue
    totals.differences++
    onDifference(replayed)
  }
  return totals
}
