import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import { inBackground } from "../../ports/background.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { merged } from "../../ports/model/merged.ts"
import type { SpendRequest } from "../../ports/model/spend.ts"
import type { AuthorizeOptions } from "../gate/authorize.ts"
import type { Outcome } from "../gate/close.ts"
import type { Decision } from "../gate/decision.ts"
import { gate } from "../gate/service.ts"

/** The work did not run: the gate refused it, a human has yet to answer, or an earlier run has its hold. */
export class NotHeld extends Data.TaggedError("NotHeld")<{ readonly decision: Decision }> {}

export type Held = Decision & { readonly spendId: string }

export interface Job<A, E, R, R2 = never> extends Omit<AuthorizeOptions, "onHold"> {
  readonly work: (held: Held) => Effect.Effect<A, E, R>
  /** How to close the hold once the work has ended. Null leaves it, to count in full. */
  readonly outcome: (exit: Exit.Exit<A, E>, held: Held) => Effect.Effect<Outcome | null, never, R2>
  /** Answers without waiting for the close, which then outlasts an outage. The outcome may take its time, as a stream does. */
  readonly closesLater?: boolean
  /** The work pays once however often it runs, so it may run under an earlier run's hold. */
  readonly idempotent?: boolean | undefined
}

const RELEASED: Outcome = { status: "released" }

const PROMPTLY = Schedule.recurs(2)

/** For ten minutes, where the host lives that long. */
const PERSISTENTLY = Schedule.union(Schedule.exponential("200 millis"), Schedule.spaced("2 seconds")).pipe(
  Schedule.upTo("10 minutes"),
)

/** The work is done by now, so nothing here may fail it. What cannot be stored is logged, for an owner to correct. */
const close = (agent: ApiKey, spendId: string, outcome: Outcome | null, later: boolean) => {
  if (outcome === null) return Effect.void
  const closing = gate.closeMetered(agent, spendId, outcome, later)
  const isOutage = ({ _tag }: { readonly _tag: string }) => _tag === "StorageUnavailable"
  return closing.pipe(
    Effect.catchIf(isOutage, () =>
      later
        ? Effect.logWarning(`could not close ${spendId} yet, and will retry; it is ${JSON.stringify(outcome)}`).pipe(
            Effect.zipRight(Effect.retry(closing, { schedule: PERSISTENTLY, while: isOutage })),
          )
        : Effect.retry(closing, { schedule: PROMPTLY, while: isOutage }),
    ),
    Effect.catchAllCause((cause) =>
      Effect.logWarning(
        `Spend ${spendId} stays held in full, though it is ${JSON.stringify(outcome)}: ${Cause.squash(cause)}`,
      ),
    ),
  )
}

type Restore = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

const lifecycle = Effect.fnUntraced(function* <A, E, R, R2>(
  restore: Restore,
  agent: ApiKey,
  request: SpendRequest,
  job: Job<A, E, R, R2>,
) {
  let taken: string | null = null
  const onHold = (spendId: string) => {
    taken = spendId
  }
  const decision = yield* Effect.onInterrupt(restore(gate.authorize(agent, request, merged(job, { onHold }))), () =>
    taken === null ? Effect.void : close(agent, taken, RELEASED, false),
  )
  const { spendId, replayed } = decision
  if (spendId === null || (replayed && !job.idempotent)) return yield* new NotHeld({ decision })

  const held = { ...decision, spendId }
  let began = false
  const finish = (exit: Exit.Exit<A, E>) =>
    Effect.flatMap(began ? job.outcome(exit, held) : Effect.succeed(replayed ? null : RELEASED), (outcome) =>
      close(agent, spendId, outcome, job.closesLater === true),
    )
  const work = restore(
    Effect.suspend(() => {
      began = true
      return job.work(held)
    }),
  )
  if (!job.closesLater) return yield* Effect.onExit(work, finish)
  // Begun with the hold, so that the host knows from now on that there is a close to wait for.
  const ended = yield* Deferred.make<Exit.Exit<A, E>>()
  yield* inBackground(Effect.flatMap(Deferred.await(ended), finish))
  return yield* Effect.onExit(work, (exit) => Deferred.succeed(ended, exit))
})

/**
 * Hold, run, settle: the one lifecycle of every enforced call. Wherever it is interrupted, a hold whose work never
 * began is released, and one whose work did is closed by the job's `outcome`.
 */
export const run = <A, E, R, R2 = never>(agent: ApiKey, request: SpendRequest, job: Job<A, E, R, R2>) =>
  Effect.uninterruptibleMask((restore) => lifecycle(restore, agent, request, job))
