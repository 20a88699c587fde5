import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import Database from "libsql"
import { it, vi } from "vitest"
import { startNode, startWorker } from "../support/hosts.ts"
import { chatReply, startProxy } from "../support/llm.ts"
import { LONG } from "./recount.ts"

/** Each breaks a server's storage, and gives the way to mend it. */
const OUTAGES = [
  {
    name: "a locked SQLite file",
    start: startNode,
    begin: ({ folder }) => {
      const other = new Database(join(folder, "spendgate.db"), { timeout: 10_000 })
      other.exec("BEGIN EXCLUSIVE")
      return () => {
        other.exec("ROLLBACK")
        other.close()
      }
    },
  },
  {
    name: "a D1 database that fails",
    start: startWorker,
    begin: async ({ miniflare }) => {
      const database = await miniflare.getD1Database("DB")
      await database.exec("ALTER TABLE spends RENAME TO away")
      return () => database.exec("ALTER TABLE away RENAME TO spends")
    },
  },
]

it.concurrent.for(OUTAGES)(
  "five calls that end during $name are logged with their usage, and settled afterwards",
  { timeout: 120_000 },
  async ({ start, begin }, { expect, onTestFinished }) => {
    const proxy = await startProxy(start)
    onTestFinished(proxy.stop)
    const agent = await proxy.agent({ limit: 5 })
    const waiting = []
    proxy.respond = () => new Promise((answer) => waiting.push(answer))
    const calls = Array.from({ length: 5 }, () => agent.chat({ model: "cents", max_tokens: 90 }))
    await vi.waitFor(() => expect(waiting).toHaveLength(5), 25_000)

    const mend = await begin(proxy.server)
    for (const answer of waiting) answer(chatReply({ prompt_tokens: 8, completion_tokens: 37 }))
    expect((await Promise.all(calls)).map(({ status }) => status)).toEqual(Array(5).fill(200))
    const logged = () => expect(proxy.server.logs().match(/could not close.*outputTokens\W+37/g)).toHaveLength(5)
    await Promise.all([vi.waitFor(logged, 40_000), sleep(LONG ? 15_000 : 0)])
    await mend()

    expect(await agent.closed(5)).toMatchObject(Array(5).fill({ amount: 0.37, estimated: false }))
    expect(await proxy.server.owner("GET", `/budgets/${agent.budget.id}`)).toMatchObject({ spent: 1.85, held: 0 })
  },
)
