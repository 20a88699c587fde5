import * as Effect from "effect/Effect"
import { type Alternative, makeReplayer, type Replayed } from "../../../core/policy/backtest.ts"
import type { Opening } from "../../../core/retention/opening.ts"
import type { StoredEntry } from "../../../ports/model/journal.ts"
import type { Micros } from "../../../ports/model/money.ts"

export interface BacktestTotals {
  /** Where the comparison begins, if older records have been dropped. */
  readonly startsAtMs?: number | undefined
  readonly entries: number
  readonly decisions: number
  readonly differences: number
  /** The money approved, as it was and as it would have been. */
  readonly approvedMicros: { readonly was: Micros; readonly would: Micros }
  /** The same at what it came to, which is the figure to compare with a bill. A spend that never ran counts at its hold. */
  readonly spentMicros?: { readonly was: Micros; readonly would: Micros }
}

export type Backtest = (
  journal: AsyncIterable<StoredEntry> | Iterable<StoredEntry>,
  alternative: Alternative,
  onDifference: (difference: Replayed) => void,
  /** For a journal that retention has cut: the pages of `/audit/opening`. */
  opening?: AsyncIterable<Opening> | Iterable<Opening>,
) => Promise<BacktestTotals>

/** Replays one entry on a scratch ledger, whose clock reads `atMs`. */
type Scratch = (atMs: number, step: ReturnType<ReturnType<typeof makeReplayer>["replay"]>) => Promise<Replayed | null>

export const backtestOn =
  (makeScratch: () => Scratch): Backtest =>
  async (journal, alternative, onDifference, opening = []) => {
    const runAt = makeScratch()
    const { open, replay, spentMicros } = makeReplayer(alternative)
    const totals = { entries: 0, decisions: 0, differences: 0, approvedMicros: { was: 0, would: 0 }, spentMicros }
    let startsAtMs: number | undefined
    for await (const part of opening) {
      startsAtMs = part.startsAtMs
      await runAt(0, Effect.as(open(part), null))
    }
    for await (const entry of journal) {
      totals.entries++
      const replayed = await runAt(entry.atMs, replay(entry))
      if (replayed === null) continue
      totals.decisions++
      totals.approvedMicros.was += replayed.heldMicros.was
      totals.approvedMicros.would += replayed.heldMicros.would
      if (replayed.was.verdict === replayed.would.verdict) continue
      totals.differences++
      onDifference(replayed)
    }
    return { ...totals, startsAtMs }
  }
