import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"

export interface Timing {
  /** NullSpend counts a key's requests over this long. */
  readonly windowMs: number
  /** Between two polls, whichever waits they are for. */
  readonly pollMs: number
  readonly timeoutMs: number
  readonly backoffMs: number
  readonly maxRetryDelayMs: number
}

/** Polls take half of the key's 60 requests a minute at most, which leaves the rest to other tools. */
export const TIMING: Timing = {
  windowMs: 60_000,
  pollMs: 2000,
  timeoutMs: 30_000,
  backoffMs: 500,
  maxRetryDelayMs: 5000,
}

/** Short of 60, since the server's minute and ours do not line up exactly. */
const REQUESTS_PER_WINDOW = 55

export const makePace = ({ windowMs, pollMs }: Timing) => {
  let sentAtMs: Array<number> = []
  let lastPollAtMs = 0
  let quietUntilMs = 0
  return {
    /** Completes when one more request fits the window, and counts it. */
    admit: Effect.gen(function* () {
      while (true) {
        const nowMs = yield* Clock.currentTimeMillis
        sentAtMs = sentAtMs.filter((atMs) => atMs > nowMs - windowMs)
        if (sentAtMs.length < REQUESTS_PER_WINDOW) return void sentAtMs.push(nowMs)
        yield* Effect.sleep(Math.min(...sentAtMs) + windowMs - nowMs)
      }
    }),
    /** Books the next free time to poll, unless that is not before the deadline. */
    bookPoll: (nowMs: number, deadlineMs: number): number | null => {
      const atMs = Math.max(Math.max(nowMs, lastPollAtMs) + pollMs, quietUntilMs)
      if (atMs >= deadlineMs) return null
      lastPollAtMs = atMs
      return atMs
    },
    /** The server asked to be left alone until then. */
    quietUntil: (atMs: number) => {
      quietUntilMs = Math.max(quietUntilMs, atMs)
    },
  }
}
