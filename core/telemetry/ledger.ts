import * as Effect from "effect/Effect"
import { type Change, Ledger } from "../../ports/ledger.ts"
import type { GuardRefused, StorageUnavailable } from "../../ports/model/errors.ts"
import { logOutage } from "./failures.ts"
import { logEntry } from "./journal-log.ts"
import { type Activity, Monitor } from "./monitor.ts"

/** A correction takes a spend out of the totals and puts it back, so only the difference is money that moved. */
const countMoney = (activity: Activity, totals: NonNullable<Change["totals"]>) => {
  const moved = new Map<string, number>()
  for (const { kind, measures } of totals) {
    moved.set(kind.source, (moved.get(kind.source) ?? 0) + measures.spentMicros)
    if (kind.estimated && measures.requests > 0) activity.estimatedSpends.add(kind.source)
  }
  for (const [source, micros] of moved)
    (micros < 0 ? activity.returnedMicros : activity.settledMicros).add(source, "", Math.abs(micros))
}

/** A ledger that logs and counts what it stores, and what it fails to. Every door's writes pass through it. */
export const watchedLedger = Effect.gen(function* () {
  const ledger = yield* Ledger
  const activity = yield* Monitor
  if (activity === null) return ledger
  return Ledger.of({
    ...ledger,
    commit: (change) =>
      Effect.matchEffect(ledger.commit(change), {
        onSuccess: () => {
          activity.lastWrite = { stored: true, atMs: Date.now() }
          if (change.totals?.length) countMoney(activity, change.totals)
          return logEntry(change.entry)
        },
        onFailure: (failure): Effect.Effect<never, GuardRefused | StorageUnavailable> => {
          if (failure._tag === "GuardRefused") return Effect.fail(failure)
          activity.lastWrite = { stored: false, atMs: Date.now() }
          const { actor, event } = change.entry
          const about = { key_id: actor.id, spend_id: change.spends?.[0]?.id, writing: event.type }
          return Effect.zipRight(logOutage(failure, about), Effect.fail(failure))
        },
      }),
  })
})
