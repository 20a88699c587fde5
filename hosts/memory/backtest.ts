import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { type Backtest, backtestOn } from "../../adapters/inbound/embedded/backtest.ts"
import { makeMemoryStorage } from "../../adapters/outbound/storage/memory/storage.ts"
import { clockAt } from "./clock.ts"
import { gateDefaults } from "./layer.ts"

/**
 * Replays a whole journal, oldest first, under another policy or other budgets, and reports each decision that would
 * have had another verdict as it comes to it. It works on a scratch ledger in memory, and changes nothing.
 */
export const backtest: Backtest = backtestOn(() => {
  let nowMs = 0
  const scratch = Layer.succeedContext(makeMemoryStorage({ keepJournal: false }))
  const runtime = ManagedRuntime.make(Layer.mergeAll(scratch, gateDefaults(), Layer.setClock(clockAt(() => nowMs))))
  return (atMs, step) => {
    nowMs = atMs
    return runtime.runPromise(Effect.orDie(step))
  }
})
