import { Refused } from "./driver.ts"

const PAUSES_MS = [50, 100, 200, 400]

/** A try that has already waited this long, as for a lock, has had its patience. */
const GIVE_UP_AFTER_MS = 3000

/** Rides out a database that is away for a moment. The jitter keeps callers from coming back all at once. */
export const withRetries = async <A>(query: () => Promise<A>): Promise<A> => {
  const startedMs = performance.now()
  for (const pauseMs of PAUSES_MS) {
    try {
      return await query()
    } catch (error) {
      if (error instanceof Refused || performance.now() - startedMs > GIVE_UP_AFTER_MS) throw error
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs * (0.5 + Math.random())))
  }
  return query()
}
