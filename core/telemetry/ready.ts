import * as Effect from "effect/Effect"
import { StorageUnavailable } from "../../ports/model/errors.ts"
import { Quotas } from "../../ports/quotas.ts"
import { utcDay } from "../ledger/time.ts"
import { observe } from "../ledger/transact.ts"
import { logOutage } from "./failures.ts"
import { Monitor, makeActivity } from "./monitor.ts"

/** How long one write speaks for the store. Anyone may ask, so asking must not cost a write each time. */
const FRESH_MS = 3000

/** A full disk still answers reads. The write is to a daily count, which the sweep drops with the others. */
const probe = Effect.gen(function* () {
  const { serverMs } = yield* observe({})
  yield* (yield* Quotas).take({ subject: "ready", day: utcDay(serverMs) }, Number.MAX_SAFE_INTEGER)
}).pipe(
  Effect.timeoutFail({
    duration: "2 seconds",
    onTimeout: () => new StorageUnavailable({ cause: "a test write took more than 2 s" }),
  }),
  Effect.tapError(logOutage),
)

/** Whether a spend could be stored now. It tries a write of its own when no other has told lately. */
export const isReady = Effect.fnUntraced(function* () {
  const activity = (yield* Monitor) ?? makeActivity()
  if (Math.abs(Date.now() - activity.lastWrite.atMs) >= FRESH_MS)
    activity.lastWrite = { stored: yield* Effect.isSuccess(probe), atMs: Date.now() }
  return activity.lastWrite.stored
})
