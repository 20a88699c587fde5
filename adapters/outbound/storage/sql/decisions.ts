import * as Effect from "effect/Effect"
import { makeWaiters } from "../waiters.ts"
import { joined } from "./dialect.ts"
import { type Driver, each, raw, sql } from "./driver.ts"

const SHARED_POLL_MS = 200

/** A Worker request may make 50 queries in all. These 30 pauses start at 0.4 s, and add up to more than 300 s. */
const METERED_PAUSES_MS = Array.from({ length: 30 }, (_, index) => Math.min(400 * 1.25 ** index, 20_000))

/** Waits for decisions: at once for those that this process commits or the database tells of, and by polling for the rest. */
export const decisionWatch = (driver: Driver) => {
  const waiters = makeWaiters()
  driver.onDecided?.(waiters.wake)

  // A failed poll is as good as "not yet": the wait goes on, and the caller's next read reports any outage.
  const poll = async (ids: ReadonlyArray<string>) => {
    const decided = sql`SELECT ${joined(raw("actions.id"))} AS ids FROM ${each(ids)} CROSS JOIN actions
      WHERE actions.id = value AND status <> 'pending'`
    const row = await driver.readOne(decided).catch(() => undefined)
    for (const id of row?.ids?.toString().split(",") ?? []) waiters.wake(id)
  }

  const pollAlone = (actionId: string) =>
    Effect.forEach(METERED_PAUSES_MS, (pauseMs) =>
      Effect.delay(
        Effect.promise(() => poll([actionId])),
        pauseMs,
      ),
    ).pipe(Effect.zipRight(Effect.never))

  // One query serves every waiter, so a thousand of them cost the other requests no more than one does.
  let _timer: ReturnType<typeof setTimeout> | undefined
  const keepPolling = () => {
    _timer ??= setTimeout(async () => {
      const ids = waiters.actionIds()
      if (ids.length > 0) await poll(ids)
      _timer = undefined
      if (waiters.actionIds().length > 0) keepPolling()
    }, SHARED_POLL_MS)
  }

  return {
    wakeFor: waiters.wakeFor,
    decided: (actionId: string, withinMs: number): Effect.Effect<void> =>
      waiters.wait(actionId, () =>
        driver.metered
          ? Effect.raceFirst(pollAlone(actionId), Effect.sleep(withinMs))
          : Effect.zipRight(Effect.sync(keepPolling), Effect.sleep(withinMs)),
      ),
  }
}
