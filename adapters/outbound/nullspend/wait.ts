import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { ActionState } from "../../../ports/proposals.ts"
import { CallFailed, type Http } from "./http.ts"

/** How long past the deadline a poll in flight may take: short enough that a 55 s wait ends within a client's 60. */
const GRACE_MS = 3000

/** One may be a gateway's hiccup. This many in a row is a deployment that we cannot read. */
const MAX_WRONG_SHAPES = 3

/** Polls until the action is decided. A failed poll is outlived; a wait that ends on one is an error, not `pending`. */
export const awaitDecision = Effect.fnUntraced(function* (
  http: Http,
  actionId: string,
  poll: Effect.Effect<ActionState, CallFailed>,
  waitMs: number,
) {
  const deadlineMs = (yield* Clock.currentTimeMillis) + waitMs
  let latest: Either.Either<ActionState, CallFailed> = Either.left(
    new CallFailed({
      kind: "outage",
      message: `NullSpend API error (timeout): GET /api/actions/${actionId} failed: no answer before the wait ended`,
    }),
  )
  const polling = Effect.gen(function* () {
    for (let wrongShapes = 0; ; ) {
      latest = yield* Effect.either(poll)
      wrongShapes = Either.isLeft(latest) && latest.left.kind === "wrong_shape" ? wrongShapes + 1 : 0
      const over = Either.isRight(latest) ? latest.right.status !== "pending" : latest.left.kind === "refusal"
      if (over || wrongShapes === MAX_WRONG_SHAPES) return
      const nowMs = yield* Clock.currentTimeMillis
      const nextAtMs = http.bookPoll(nowMs, deadlineMs)
      yield* Effect.sleep((nextAtMs ?? deadlineMs) - nowMs)
      if (nextAtMs === null) return
    }
  })
  yield* Effect.timeoutOption(polling, waitMs + GRACE_MS)
  return yield* Either.mapLeft(latest, (failure) =>
    failure.kind === "refusal"
      ? failure
      : new CallFailed({
          kind: failure.kind,
          message: `${failure.message}\nAction ${actionId} may still be open. Use check_action to poll later.`,
        }),
  )
})
