import * as Effect from "effect/Effect"
import { type Change, Ledger } from "../../../../ports/ledger.ts"
import { GuardRefused, StorageUnavailable } from "../../../../ports/model/errors.ts"
import { statementsFor } from "./commit.ts"
import { decisionWatch } from "./decisions.ts"
import { type Driver, Refused, sql, write } from "./driver.ts"
import { countAhead } from "./recount.ts"
import { withRetries } from "./retry.ts"
import { CLOCK_MS, standingReader } from "./standing.ts"

export const sqlLedger = (driver: Driver) => {
  const watch = decisionWatch(driver)

  /** A failed write may have committed, so it is sent again: the journal's unique id makes it count once. */
  const commit = async (change: Change): Promise<Effect.Effect<void, GuardRefused | StorageUnavailable>> => {
    try {
      const statements = statementsFor(change, change.edit && (await countAhead(driver, change)))
      await withRetries(() => driver.write(statements))
    } catch (cause) {
      const refusedBy = cause instanceof Refused ? cause.by : null
      if (refusedBy === "guard") return Effect.fail(new GuardRefused())
      if (refusedBy !== "repeat") return Effect.fail(new StorageUnavailable({ cause }))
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
