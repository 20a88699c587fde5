import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Runtime from "effect/Runtime"
import { StorageUnavailable } from "../../../ports/model/errors.ts"

// Workers RPC cannot cancel a call, so a caller names each one, and says so when it no longer wants the answer.

export interface HangsUp {
  hangUp(callId: string): Promise<void>
}

/** The caller's end. Both calls go through one stub, which keeps them in order. */
export const callUntilInterrupted = <Stub extends HangsUp, A>(
  connect: () => Stub,
  call: (stub: Stub, callId: string) => Promise<A>,
): Effect.Effect<A, StorageUnavailable> =>
  Effect.async((resume) => {
    const [stub, callId] = [connect(), crypto.randomUUID()]
    call(stub, callId).then(
      (answer) => resume(Effect.succeed(answer)),
      (cause) => resume(Effect.fail(new StorageUnavailable({ cause }))),
    )
    return Effect.ignore(Effect.tryPromise(() => stub.hangUp(callId)))
  })

/** The other end. */
export const interruptibleCalls = <R>(runtime: Runtime.Runtime<R>) => {
  const running = new Map<string, Fiber.RuntimeFiber<unknown>>()
  const fork = Runtime.runFork(runtime)
  return {
    run: <A>(callId: string, work: Effect.Effect<A, never, R>) =>
      new Promise<A>((resolve, reject) => {
        const fiber = fork(work)
        running.set(callId, fiber)
        fiber.addObserver((exit) => {
          running.delete(callId)
          if (exit._tag === "Success") resolve(exit.value)
          else reject(Runtime.makeFiberFailure(exit.cause))
        })
      }),
    hangUp: async (callId: string): Promise<void> => {
      const fiber = running.get(callId)
      if (fiber !== undefined) await Effect.runPromise(Fiber.interrupt(fiber))
    },
  }
}
