import { join } from "node:path"
import Database from "libsql"
import { expect, it, onTestFinished, vi } from "vitest"
import { launch, standIn, startNode, startWorker } from "../support/hosts.ts"
import { chatReply, startProxy } from "../support/llm.ts"
import { logged, logLines, scrape } from "../support/telemetry.ts"

const TABLES = ["journal", "quotas"]

/** Writes fail and reads work, as on a full disk. */
const BREAK = TABLES.map(
  (table) => `CREATE TRIGGER full_${table} BEFORE INSERT ON ${table} BEGIN SELECT RAISE(FAIL, 'disk is full'); END;`,
).join("\n")
const MEND = TABLES.map((table) => `DROP TRIGGER full_${table};`).join("\n")

it.concurrent.for([
  { name: "SQLite", start: startNode, open: ({ folder }) => new Database(join(folder, "spendgate.db")) },
  { name: "D1", start: startWorker, open: ({ miniflare }) => miniflare.getD1Database("DB") },
])("/ready follows whether $name takes writes, with no spend to tell it", async ({ start, open }, test) => {
  const server = await start()
  test.onTestFinished(() => server.stop())
  const [agent, database] = [await server.agent(), await open(server)]
  const status = async () => (await server.call("GET", "/ready")).status
  expect(await status()).toBe(200)

  await database.exec(BREAK)
  expect((await agent.spend(0.1)).error.code).toBe("database_unavailable")
  expect(await status()).toBe(503)
  expect((await server.call("GET", "/health")).body).toMatchObject({ ok: true, db: "ok" })
  await logged(server, { event: "storage.failed", key_id: agent.id, message: expect.stringContaining("disk is full") })
  const errors = async () => (await scrape(server)).storage_errors_total
  const before = await errors()
  expect(before).toBeGreaterThan(0)
  // The next error is its own test write's.
  await vi.waitFor(async () => expect([await status(), (await errors()) > before]).toEqual([503, true]), {
    timeout: 15_000,
    interval: 250,
  })

  await database.exec(MEND)
  await vi.waitFor(async () => expect(await status()).toBe(200), { timeout: 15_000, interval: 250 })
})

const stoppedDuringCall = async (env) => {
  const proxy = await startProxy(startNode, env)
  onTestFinished(() => proxy.stop())
  const agent = await proxy.agent()
  const arriving = proxy.nextRequest()
  const call = agent.chat().catch(() => "cut off")
  const { response } = await arriving
  const exited = proxy.server.stop()
  await logged(proxy.server, { event: "server.stopping" })
  return { server: proxy.server, agent, call, response, exited }
}

it("a stopping server is not ready, takes no new spend, and finishes the call under way", async () => {
  const collector = await standIn(() => ({}))
  onTestFinished(collector.stop)
  const { server, agent, call, response, exited } = await stoppedDuringCall({
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
  })
  expect(await server.call("GET", "/ready")).toMatchObject({ status: 503, body: { error: { code: "shutting_down" } } })
  expect((await agent.spend(0.1)).error.code).toBe("shutting_down")
  expect((await server.call("GET", "/health")).status).toBe(200)
  response.setHeader("content-type", "application/json").end(JSON.stringify(chatReply()))
  expect([(await call).status, (await exited).code]).toEqual([200, 0])

  const lines = logLines(server)
  expect(lines.filter(({ event }) => event.startsWith("server."))).toMatchObject([
    { event: "server.started", url: server.url },
    { event: "server.stopping", drain_seconds: 25 },
    { event: "server.stopped", calls_cut_off: 0 },
  ])
  expect(lines.map(({ event }) => event)).not.toContain("spend.approved")
  const last = collector.requests.at(-1)
  expect([last.headers["content-type"], last.body]).toEqual([
    "application/x-protobuf",
    expect.stringContaining("Gate.closeMetered"),
  ])
})

it("SPENDGATE_DRAIN_SECONDS bounds the wait for a call", async () => {
  const { server, call, exited } = await stoppedDuringCall({ SPENDGATE_DRAIN_SECONDS: "0.2" })
  expect([await call, (await exited).code]).toEqual(["cut off", 0])
  expect(logLines(server).slice(-2)).toMatchObject([{ drain_seconds: 0.2 }, { calls_cut_off: 1 }])
})

it.each([
  ["SPENDGATE_DRAIN_SECONDS", "30s"],
  ["SPENDGATE_PUBLIC", "private"],
])("%s=%s stops the server with one line", async (name, value) => {
  const { code, stderr } = await launch(["serve", "--memory", "--port", "0"], { [name]: value }).exited
  expect([code, stderr]).toEqual([1, expect.stringMatching(new RegExp(`^spendgate: ${name} must .*\n$`))])
})
