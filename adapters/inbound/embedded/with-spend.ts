import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Failure } from "../../../ports/model/errors.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import type { DecisionOutput, SettleInput, SpendInput } from "../../sdk/client/gate.ts"
import { authorizeSpend, type GatePorts, releaseSpend, settleSpend } from "./agent.ts"

type Refusal = { readonly decision: DecisionOutput; readonly message: string }

/** The gate, or a human, said no. */
export class SpendBlocked extends Data.TaggedError("SpendBlocked")<Refusal> {}

/** A human was asked, and has not answered yet. Running the same spend again uses their answer. */
export class SpendPending extends Data.TaggedError("SpendPending")<Refusal> {}

/** An earlier run took this idempotency key's hold and never closed it, so it may have paid. */
export class SpendReplayed extends Data.TaggedError("SpendReplayed")<Refusal> {}

/** Fail with this where you know that no money moved. The hold is released, and the failure passes on. */
export class NothingPaid extends Data.TaggedError("NothingPaid")<{ readonly cause?: unknown }> {}

const DEFAULT_WAIT_SECONDS = 300

/** By now the work is done, and its outcome must not be lost to an outage: the hold simply stays, and counts as spent. */
const recorded = <R>(spendId: string, closing: Effect.Effect<unknown, Failure, R>) =>
  closing.pipe(
    Effect.retry({ while: ({ _tag }) => _tag === "StorageUnavailable", schedule: Schedule.recurs(2) }),
    Effect.catchAll(({ message }) => Effect.logWarning(`Spend ${spendId} stays held in full: ${message}`)),
  )

/**
 * Runs `work` only once the spend is approved, waiting for a human if one is asked, and then settles it.
 * If `work` fails or is interrupted the hold stays, since the money may have moved; unless it fails with `NothingPaid`.
 */
export const withSpend = <A, E, R>(
  work: Effect.Effect<A, E, R>,
  options: {
    readonly agent: ApiKey
    readonly spend: SpendInput
    /** What the work really cost. Default: the amount held. */
    readonly settle?: (result: A) => SettleInput
    /** True if running the work twice pays only once, so that a retry may run it under the first hold. */
    readonly idempotent?: boolean
  },
): Effect.Effect<A, E | SpendBlocked | SpendPending | SpendReplayed | Failure, R | GatePorts> =>
  Effect.gen(function* () {
    const { agent, spend, settle } = options
    const decision = yield* authorizeSpend(agent, {
      ...spend,
      wait_seconds: spend.wait_seconds ?? DEFAULT_WAIT_SECONDS,
    })
    const { spend_id: spendId, verdict, reasons } = decision
    if (spendId === null)
      return yield* new (verdict === "block" ? SpendBlocked : SpendPending)({ decision, message: reasons.join(" ") })
    if (decision.replayed && !options.idempotent) {
      return yield* new SpendReplayed({
        decision,
        message: `Spend ${spendId} is already held, and may have been paid. Settle or release it.`,
      })
    }
    return yield* Effect.uninterruptibleMask((restore) =>
      Effect.tapBoth(restore(work), {
        onSuccess: (result) => recorded(spendId, settleSpend(agent, spendId, settle?.(result))),
        onFailure: (error) =>
          error instanceof NothingPaid ? recorded(spendId, releaseSpend(agent, spendId)) : Effect.void,
      }),
    )
  })
