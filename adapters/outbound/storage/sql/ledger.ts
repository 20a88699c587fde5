import * as Effect from "effect/Effect"
import { type Change, Ledger } from "../../../../ports/ledger.ts"
import { GuardRefused, StorageUnavailable } from "../../../../ports/model/errors.ts"
import { statementsFor } from "./commit.ts"
import { decisionWatch } from "./decisions.ts"
import { type Driver, sql, write } from "./driver.ts"
import { CLOCK_MS, standingReader } from "./standing.ts"

const WRITE_ATTEMPTS = 3

export const sqlLedger = (driver: Driver) => {
  const watch = decisionWatch(driver)

  /** A failed write may have committed, so it is sent again: the journal's unique id makes it count once. */
  const commit = async (change: Change): Promise<Effect.Effect<void, GuardRefused | StorageUnavailable>> => {
    const statements = statementsFor(change)
    for (let attempt = 1; ; attempt++) {
      try {
        await driver.write(statements)
        break
      } catch (cause) {
        if (String(cause).includes("UNIQUE constraint failed: journal.id")) break
        if (String(cause).includes("CHECK constraint failed: guard_refused")) return Effect.fail(new GuardRefused())
        if (attempt === WRITE_ATTEMPTS) return Effect.fail(new StorageUnavailable({ cause }))
      }
    }
    watch.wakeFor(change)
    return Effect.void
  }

  return Ledger.of({
    standing: standingReader(driver),
    commit: (change) => Effect.flatten(Effect.promise(() => commit(change))),
    decided: watch.decided,
    dropEndedCounters: Effect.asVoid(write(driver, sql`DELETE FROM counters WHERE end_ms <= ${CLOCK_MS}`)),
  })
}
