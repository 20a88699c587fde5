import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** Counts by two labels. Every label comes from the source or the settings, so no caller can make it grow. */
export class Counts {
  private readonly rows = new Map<string, Map<string, number>>()

  add(first: string, second = "", amount = 1): void {
    const row = this.rows.get(first)
    if (row === undefined) this.rows.set(first, new Map([[second, amount]]))
    else row.set(second, (row.get(second) ?? 0) + amount)
  }

  get(first: string, second = ""): number {
    return this.rows.get(first)?.get(second) ?? 0
  }

  entries(): ReadonlyArray<readonly [first: string, second: string, count: number]> {
    return [...this.rows].flatMap(([first, row]) => [...row].map(([second, count]) => [first, second, count] as const))
  }
}

/** What one process has seen since it started. Effect's own metrics are global, and hash their labels on each use. */
export const makeActivity = () => ({
  /** By verdict and source. */
  decisions: new Counts(),
  /** These three by source. */
  settledMicros: new Counts(),
  returnedMicros: new Counts(),
  estimatedSpends: new Counts(),
  /** By kind and name. */
  upstreamFailures: new Counts(),
  /** By route and status. */
  replies: new Counts(),
  /** By route, and the least bound in seconds that the reply came within. */
  latencies: new Counts(),
  /** By route. */
  latencySeconds: new Counts(),
  storageErrors: 0,
  /** How the latest write ended, and when. */
  lastWrite: { stored: false, atMs: 0 },
})

export type Activity = ReturnType<typeof makeActivity>

/** Null where no host is watching, as in the library, whose app keeps its own log. */
export class Monitor extends Context.Reference<Monitor>()("spendgate/Monitor", {
  defaultValue: (): Activity | null => null,
}) {}

export const count = (change: (activity: Activity) => void): Effect.Effect<void> =>
  Effect.map(Monitor, (activity) => {
    if (activity !== null) change(activity)
  })

/** What a log line is about, given after its message. Never a secret, a prompt, a purpose or a tool's arguments. */
export type Fields = Readonly<Record<string, string | number | boolean | null | undefined>>

/** Given after the fields of a line that must be written even in a flood. */
export const ALWAYS = Symbol("always")
