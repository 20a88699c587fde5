import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"

/** A clock that reads whatever `nowMs` says. Nothing sleeps on it. */
export const clockAt = (nowMs: () => number): Clock.Clock => ({
  [Clock.ClockTypeId]: Clock.ClockTypeId,
  unsafeCurrentTimeMillis: nowMs,
  currentTimeMillis: Effect.sync(nowMs),
  unsafeCurrentTimeNanos: () => BigInt(nowMs()) * 1_000_000n,
  currentTimeNanos: Effect.sync(() => BigInt(nowMs()) * 1_000_000n),
  sleep: () => Effect.void,
})
