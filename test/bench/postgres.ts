import { startNode } from "../support/hosts.ts"
import { startPostgres } from "../support/postgres-server.ts"
import { interleaved, spendsOn } from "./load.ts"
import { resumeRow, spread } from "./resume.ts"
import { atLeast } from "./row.ts"
import { rate, warmUp } from "./servers.ts"

/** Postgres has its default settings, so it syncs each commit as SQLite does. It shares this machine's cores. */
export const postgres = async (using) => {
  const database = await startPostgres()
  using({ stop: database.remove })
  const env = { SPENDGATE_DATABASE_URL: database.url }
  const [server, other] = [using(await startNode(env)), using(await startNode(env))]
  const targets = [await spendsOn(server), await spendsOn(using(await startNode()))]
  await warmUp(targets, 10_000)
  const rates = await interleaved(
    5,
    targets.map((target) => rate(target, 32)),
  )
  const resumed = async (pausesMs) =>
    resumeRow("Postgres, another server", (await server.agent()).spend, other, pausesMs, 50)
  // The first round compiles the code.
  await resumed(spread(100, 50))
  return [
    atLeast(0.5, "Node on Postgres, `/v1/spends` on three budgets, against SQLite", rates, "a second"),
    await resumed(spread(1000, 113)),
  ]
}
