import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { onTestFinished } from "vitest"
import { noMerchantCheck } from "../../adapters/outbound/paycheck/none.ts"
import { openSqlite } from "../../adapters/outbound/storage/sql/sqlite.ts"
import { makeSqlStorage } from "../../adapters/outbound/storage/sql/storage.ts"
import { authorizeSpend, Deployment, MerchantCheck, Owner, settleSpend } from "../../hosts/library/index.ts"
import { clockAt } from "../../hosts/memory/clock.ts"
import { DEFAULT_DEPLOYMENT } from "../../ports/deployment.ts"
import { startNode, tempFolder } from "../support/hosts.ts"

/** A server whose budgets and settled spends were made at earlier times, by the real core. Oldest first. */
export const hostWithPast = async (spends, budgets = []) => {
  const folder = tempFolder()
  const driver = await openSqlite(join(folder, "spendgate.db"))
  const context = makeSqlStorage(driver).pipe(
    Context.add(Deployment, DEFAULT_DEPLOYMENT),
    Context.add(MerchantCheck, noMerchantCheck),
  )
  let nowMs = spends[0].atMs
  const program = Effect.gen(function* () {
    yield* Owner.setPolicy({ unattended_daily_limit: null })
    yield* Effect.forEach(budgets, Owner.createBudget)
    const agents = {}
    for (const { atMs, amount, by = "researcher", model, ...request } of spends) {
      nowMs = atMs
      agents[by] ??= (yield* Owner.createAgent({ label: by })).agent
      const held = { amount: 0.01, merchant: "openai.com", category: "api_call", ...request }
      yield* settleSpend(agents[by], (yield* authorizeSpend(agents[by], held)).spend_id, { amount, model })
    }
  })
  await Effect.runPromise(program.pipe(Effect.provide(context), Effect.withClock(clockAt(() => nowMs))))
  await driver.close()
  const host = await startNode({}, { folder })
  onTestFinished(() => host.stop("SIGKILL"))
  return host
}
