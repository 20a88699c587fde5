import { execFileSync } from "node:child_process"
import { statSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import fc from "fast-check"
import Database from "libsql"
import { expect, it, onTestFinished, vi } from "vitest"
import { incomingFrom } from "../../adapters/inbound/http/web-standard.ts"
import { raw } from "../../adapters/outbound/storage/sql/driver.ts"
import { createKey } from "../../core/access/keys.ts"
import { readDeployment } from "../../hosts/service/deployment.ts"
import { handlerFrom } from "../../hosts/service/routes.ts"
import { makeRuntime } from "../../hosts/service/runtime.ts"
import { OFFLINE, startNode } from "../support/hosts.ts"
import { OWNER, openWorld, SQL_STORES } from "../support/stores.ts"
import { LONG, queryOn, recount } from "./recount.ts"

const SPEND = { amount: 1, merchant: "openai.com", category: "api_call" }

/** The real routes over a store whose driver the test can reach. */
const serveOn = async (store, wrap) => {
  vi.spyOn(console, "error").mockImplementation(() => {})
  const world = await openWorld(store, { wrap })
  await world.policy({ unattended_daily_limit: null })
  const { secret } = await world.run(createKey(OWNER, { label: "agent" }))
  const deployment = readDeployment(OFFLINE)
  const [runtime, handler] = [
    makeRuntime(OFFLINE, deployment, world.context),
    handlerFrom(OFFLINE, deployment, () => Effect.succeed(null)),
  ]
  const post = async (path, body = {}) => {
    const request = new Request(`http://127.0.0.1${path}`, {
      method: "POST",
      body: JSON.stringify(body),
      headers: { authorization: `Bearer ${secret}` },
    })
    const reply = await Runtime.runPromise(runtime, handler(incomingFrom(request, null)))
    return { status: reply.status, ...JSON.parse(reply.body), http: reply.status }
  }
  return { world, post, query: async (text) => (await world.driver.read([raw(text)]))[0] }
}

it.each(SQL_STORES)(
  "$name that errors before and after committing gives 503s, and counts each spend once",
  async (store) => {
    const faults = []
    const wrap = (driver) => ({
      ...driver,
      write: async (statements) => {
        const fault = faults.pop()
        if (fault === "before") throw new Error("lost on the way there")
        const rows = await driver.write(statements).catch((error) => (fault === "after" ? null : Promise.reject(error)))
        if (fault === "after") throw new Error("lost on the way back")
        return rows
      },
    })
    const { world, post, query } = await serveOn(store, wrap)
    const count = LONG ? 400 : 40
    await world.budget({ entity_type: "org", limit: count / 2 })
    faults.push(...fc.sample(fc.constantFrom("before", "after", "after", null), { seed: 8, numRuns: count * 20 }))

    let refused = 0
    const retried = async (...request) => {
      for (;;) {
        const reply = await post(...request)
        if (reply.http === 200) return reply
        expect([reply.http, reply.error.code, reply.verdict]).toEqual([503, "database_unavailable", undefined])
        refused++
      }
    }
    const approved = new Set()
    const client = async (name) => {
      for (let turn = 0; turn < count / 4; turn++) {
        const { spend_id } = await retried("/v1/spends", { ...SPEND, idempotency_key: `${name}-${turn}` })
        if (spend_id !== null) approved.add((await retried(`/v1/spends/${spend_id}/settle`)).id)
      }
    }
    await Promise.all([0, 1, 2, 3].map(client))
    expect(refused).toBeGreaterThan(0)
    expect(approved.size).toBe(count / 2)
    expect(new Set((await recount(query)).map(({ id }) => id))).toEqual(approved)
  },
  300_000,
)

it("a full disk gives 503 and no approval, and spending resumes when there is room", async () => {
  const { world, post, query } = await serveOn(SQL_STORES[0])
  await world.budget({ entity_type: "org", limit: 1000 })
  // SQLite reports a file at this cap exactly as it does a disk with no space: SQLITE_FULL.
  const capAt = (pages) => query(`PRAGMA max_page_count = ${pages}`)
  await capAt((await query("PRAGMA page_count"))[0].page_count + 8)
  const replies = []
  for (let round = 0; round < 20; round++)
    replies.push(...(await Promise.all([1, 2, 3].map(() => post("/v1/spends", SPEND)))))
  expect(new Set(replies.map(({ http, verdict }) => `${http} ${verdict}`))).toEqual(
    new Set(["200 approve", "503 undefined"]),
  )
  expect(console.error).toHaveBeenCalledWith(expect.stringContaining("disk is full"))
  await capAt(1_000_000)
  replies.push(await post("/v1/spends", SPEND))
  expect(replies.at(-1).verdict).toBe("approve")
  expect((await recount(query)).map(({ id }) => id).sort()).toEqual(
    replies.flatMap(({ spend_id }) => spend_id ?? []).sort(),
  )
})

// A real disk fills at the commit, when the log is written, and not in the middle of a statement.
it.runIf(process.platform === "linux")("a log that cannot grow gives 503 and no approval, until it can", async () => {
  const server = await startNode()
  onTestFinished(() => server.stop())
  const agent = await server.agent({ limit: 100 })
  const capAt = (bytes) => execFileSync("prlimit", [`--pid=${server.child.pid}`, `--fsize=${bytes}:`])
  capAt(statSync(join(server.folder, "spendgate.db-wal")).size + 150_000)
  const replies = []
  for (let turn = 0; turn < 15; turn++) replies.push(await agent.post("/v1/spends", SPEND))
  expect(new Set(replies.map(({ status, body }) => `${status} ${body.verdict}`))).toEqual(
    new Set(["200 approve", "503 undefined"]),
  )
  capAt("unlimited")
  replies.push(await agent.post("/v1/spends", SPEND))
  expect(replies.at(-1).body.verdict).toBe("approve")
  expect((await recount(queryOn(server))).map(({ id }) => id).sort()).toEqual(
    replies.flatMap(({ body }) => body.spend_id ?? []).sort(),
  )
})

// Killing a process cannot show this: only a power cut loses what was written but not synced.
it("SQLite syncs each commit to disk", async () => {
  const { query } = await serveOn(SQL_STORES[0])
  expect(await query("PRAGMA synchronous")).toEqual([{ synchronous: 2 }])
})

it("a locked file gives 503 and no approval, leaves reads working, and is recovered from unaided", async () => {
  const server = await startNode()
  onTestFinished(() => server.stop())
  const agent = await server.agent({ limit: 5 })
  const other = new Database(join(server.folder, "spendgate.db"), { timeout: 10_000 })
  other.exec("BEGIN EXCLUSIVE")
  const locked = agent.post("/v1/spends", SPEND)
  expect((await server.owner("GET", "/budgets")).data).toHaveLength(1)
  expect(await locked).toMatchObject({ status: 503, body: { error: { code: "database_unavailable" } } })
  other.exec("ROLLBACK")
  other.close()
  expect((await agent.spend(1)).verdict).toBe("approve")
  expect(await recount(queryOn(server))).toHaveLength(1)
})

it.each(SQL_STORES)("a clock that steps back and forth across periods frees no money on $name", async (store) => {
  const world = await openWorld(store, { at: "2026-03-04T23:58:30Z" })
  const agent = await world.agent()
  await world.policy({ unattended_daily_limit: null })
  await world.budget({ entity_type: "org", limit: 2, reset_interval: "minutely" })
  const startMs = world.time.nowMs
  const offsets = fc.sample(fc.integer({ min: -90, max: 90 }), { seed: 8, numRuns: LONG ? 400 : 60 })
  for (const [turn, offset] of offsets.entries()) {
    world.time.nowMs = startMs + (turn * 4 + offset) * 1000
    await world.spend(agent, 1)
  }
  const minutes = (await recount(async (text) => (await world.driver.read([raw(text)]))[0])).map(({ createdAtMs }) =>
    Math.floor(createdAtMs / 60_000),
  )
  expect(minutes).toEqual(minutes.toSorted())
  expect(new Set(minutes).size).toBeGreaterThan(2)
  expect(Math.max(...minutes.map((minute) => minutes.filter((each) => each === minute).length))).toBe(2)
})
