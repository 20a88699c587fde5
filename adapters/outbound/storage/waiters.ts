import * as Effect from "effect/Effect"
import type { Change } from "../../../ports/ledger.ts"

/** The fibers of this process that wait for a decision, by action. */
export const makeWaiters = () => {
  const waiting = new Map<string, Set<() => void>>()
  const wake = (actionId: string) => {
    for (const resolve of waiting.get(actionId) ?? []) resolve()
  }
  return {
    actionIds: () => [...waiting.keys()],
    wake,
    wakeFor: ({ action }: Change) => {
      if (action !== undefined && action.status !== "pending") wake(action.id)
    },
    /** Ends when the action is woken, or when `otherwise` does. It listens first, so no decision falls between the two. */
    wait: (actionId: string, otherwise: () => Effect.Effect<void>): Effect.Effect<void> =>
      Effect.acquireUseRelease(
        Effect.sync(() => {
          const listeners = waiting.get(actionId) ?? new Set()
          waiting.set(actionId, listeners)
          let resolve = () => {}
          // A promise, not a Deferred: in a Worker only a promise resumes the waiter in its own request's context.
          const woken = new Promise<void>((done) => {
            resolve = done
          })
          listeners.add(resolve)
          return { woken, stop: () => listeners.delete(resolve) && listeners.size === 0 && waiting.delete(actionId) }
        }),
        ({ woken }) =>
          Effect.raceFirst(
            Effect.promise(() => woken),
            otherwise(),
          ),
        ({ stop }) => Effect.sync(stop),
      ),
  }
}
