import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"

/** How a host learns of work that must outlive its request: a Worker's `waitUntil`, or a server's drain. */
export class KeepAlive extends Context.Reference<KeepAlive>()("spendgate/KeepAlive", {
  defaultValue: (): ((work: Promise<unknown>, fiber: Fiber.RuntimeFiber<unknown, unknown>) => void) => () => {},
}) {}

/** Starts work that goes on even if the caller is interrupted or disconnects. */
export const inBackground = <A, E, R>(
  work: Effect.Effect<A, E, R>,
): Effect.Effect<Fiber.RuntimeFiber<A, E>, never, R> =>
  Effect.uninterruptible(
    Effect.tap(Effect.forkDaemon(Effect.interruptible(work)), (fiber) =>
      Effect.map(KeepAlive, (keepAlive) => keepAlive(new Promise((resolve) => fiber.addObserver(resolve)), fiber)),
    ),
  )
