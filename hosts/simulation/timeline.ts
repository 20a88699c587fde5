import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"

/** A binary heap of distinct times. */
const makeHeap = () => {
  const times: Array<number> = []
  const at = (index: number) => times[index] ?? Infinity
  return {
    push: (time: number) => {
      let index = times.length
      for (; index > 0 && at((index - 1) >> 1) > time; index = (index - 1) >> 1) times[index] = at((index - 1) >> 1)
      times[index] = time
    },
    pop: (): number | undefined => {
      const [first, last] = [times[0], times.pop()]
      if (last === undefined || times.length === 0) return first
      for (let index = 0; ; ) {
        const child = 2 * index + (at(2 * index + 2) < at(2 * index + 1) ? 2 : 1)
        times[index] = Math.min(last, at(child))
        if (last <= at(child)) return first
        index = child
      }
    },
  }
}

/**
 * Virtual time. Fibers run on its scheduler and sleep on its clock, so those that wake at one instant race each other
 * between their reads and writes, and always in the same order.
 */
export const makeTimeline = (startMs: number) => {
  let nowMs = startMs
  let ready: Array<() => void> = []
  const times = makeHeap()
  const sleepers = new Map<number, Array<() => void>>()

  const sleepUntil = (atMs: number) =>
    Effect.async<void>((resume) => {
      const dueMs = Math.max(nowMs, Math.ceil(atMs))
      const waiting = sleepers.get(dueMs) ?? []
      if (waiting.push(() => resume(Effect.void)) > 1) return
      sleepers.set(dueMs, waiting)
      times.push(dueMs)
    })

  const nanos = () => BigInt(nowMs) * 1_000_000n
  const clock: Clock.Clock = {
    [Clock.ClockTypeId]: Clock.ClockTypeId,
    unsafeCurrentTimeMillis: () => nowMs,
    currentTimeMillis: Effect.sync(() => nowMs),
    unsafeCurrentTimeNanos: nanos,
    currentTimeNanos: Effect.sync(nanos),
    sleep: (duration) => Effect.suspend(() => sleepUntil(nowMs + Duration.toMillis(duration))),
  }

  /** Runs fibers until all are asleep. */
  const settle = async () => {
    while (ready.length > 0) {
      const tasks = ready
      ready = []
      for (const task of tasks) task()
      // The ledger wakes those who wait for a human through a promise.
      if (ready.length === 0) await undefined
    }
  }

  return {
    clock,
    scheduler: Scheduler.make((task) => void ready.push(task)),
    nowMs: () => nowMs,
    sleepUntil,
    settle,
    /** Moves to the next instant at which anyone wakes. False when nobody will. */
    advance: (): boolean => {
      const dueMs = times.pop()
      if (dueMs === undefined) return false
      nowMs = dueMs
      const waking = sleepers.get(dueMs) ?? []
      sleepers.delete(dueMs)
      for (const wake of waking) wake()
      return true
    },
  }
}

export type Timeline = ReturnType<typeof makeTimeline>
