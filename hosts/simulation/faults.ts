import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { classifyMerchant, merchantId } from "../../core/scoring/merchant.ts"
import { Ledger } from "../../ports/ledger.ts"
import { MerchantCheck } from "../../ports/merchant-check.ts"
import { StorageUnavailable } from "../../ports/model/errors.ts"
import type { Dice } from "./dice.ts"
import type { FaultRates, Opinion } from "./scenario.ts"

export class ReplyLost extends Data.TaggedError("ReplyLost") {
  readonly code = "reply_lost"
}

/** A PayCheck that knows only what the scenario tells it. The most specific entry decides. */
export const scriptedPayCheck = (opinions: ReadonlyArray<Opinion>) => {
  const verdicts = new Map(opinions.map(({ merchant, verdict }) => [merchantId(merchant), verdict]))
  return MerchantCheck.of({
    check: (target) =>
      Effect.sync(() => ({
        verdict: classifyMerchant(target).coveredBy.flatMap((id) => verdicts.get(id) ?? [])[0] ?? "unknown",
        error: null,
      })),
  })
}

/** Wrappers that make ports and replies fail at the scenario's rates, and count how often they did. */
export const makeFaults = (rates: FaultRates, dice: Dice) => {
  const injected = { storage_error_before_commit: 0, storage_error_after_commit: 0, lost_reply: 0, paycheck_down: 0 }
  const strikes = (fault: keyof FaultRates) => dice.chance(rates[fault]) && ++injected[fault] > 0
  const outage = Effect.fail(new StorageUnavailable({ cause: "injected by the simulation" }))
  const lost = Effect.fail(new ReplyLost())
  const unlessDown = <A, E>(call: Effect.Effect<A, E>) =>
    Effect.suspend(
      (): Effect.Effect<A, E | StorageUnavailable> => (strikes("storage_error_before_commit") ? outage : call),
    )

  return {
    injected,
    ledger: (real: Ledger["Type"]) =>
      Ledger.of({
        ...real,
        standing: (query) => unlessDown(real.standing(query)),
        commit: (change) =>
          Effect.flatMap(unlessDown(real.commit(change)), () =>
            strikes("storage_error_after_commit") ? outage : Effect.void,
          ),
      }),
    merchantCheck: (real: MerchantCheck["Type"]) =>
      MerchantCheck.of({
        check: (target) =>
          Effect.suspend(() =>
            strikes("paycheck_down")
              ? Effect.succeed({ verdict: null, error: "timeout" as const })
              : real.check(target),
          ),
      }),
    reply: <A, E, R>(call: Effect.Effect<A, E, R>): Effect.Effect<A, E | ReplyLost, R> =>
      Effect.flatMap(
        call,
        (reply): Effect.Effect<A, ReplyLost> => (strikes("lost_reply") ? lost : Effect.succeed(reply)),
      ),
  }
}

export type Faults = ReturnType<typeof makeFaults>

const TRIES = 5

/** Repeats a call that got no answer, as a careful client would. */
export const persistently = <A, E extends { readonly _tag: string }, R>(
  call: Effect.Effect<A, E, R>,
  tries = TRIES,
): Effect.Effect<A, E, R> =>
  Effect.catchAll(call, (error) =>
    tries > 1 && (error._tag === "StorageUnavailable" || error._tag === "ReplyLost")
      ? Effect.zipRight(Effect.sleep(1000 * 2 ** (TRIES - tries)), persistently(call, tries - 1))
      : Effect.fail(error),
  )
