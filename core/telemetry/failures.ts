import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { count, type Fields } from "./monitor.ts"

/** A failure passes several reporters on its way out. The first knows the most about it. */
const reported = new WeakSet<object>()

/** The client is told only that storage failed. The operator is told why. Any other failure is let by. */
export const logOutage = (
  failure: { readonly _tag: string; readonly cause?: unknown },
  about?: Fields,
): Effect.Effect<void> =>
  Effect.suspend(() => {
    if (failure._tag !== "StorageUnavailable" || reported.has(Cause.originalError(failure))) return Effect.void
    reported.add(Cause.originalError(failure))
    return Effect.zipRight(
      count((activity) => activity.storageErrors++),
      Effect.logError(`storage failed: ${String(failure.cause)}`, { event: "storage.failed", ...about }),
    )
  })

export interface Upstream {
  readonly kind: "llm" | "tool"
  /** As the operator named it. */
  readonly name: string
}

/** The message must be our own words: an upstream's may quote what it was sent. */
export const logUpstreamFailure = ({ kind, name }: Upstream, message: string, about: Fields): Effect.Effect<void> =>
  Effect.zipRight(
    count(({ upstreamFailures }) => upstreamFailures.add(kind, name)),
    Effect.logWarning(message, { event: "upstream.failed", upstream: name, ...about }),
  )
