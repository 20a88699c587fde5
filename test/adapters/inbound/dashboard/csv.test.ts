import * as Effect from "effect/Effect"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { spendsCsv } from "../../../../adapters/inbound/dashboard/csv.ts"
import { Records } from "../../../../ports/records.ts"
import { HOSTS, OWNER_KEY, startWorker } from "../../../support/hosts.ts"

const exported = (host, search = "", key = OWNER_KEY) => host.call("GET", `/v1/admin/spends.csv${search}`, { key })

describe.each(HOSTS)("on $name", ({ start }) => {
  let host
  beforeAll(async () => {
    host = await start()
  })
  afterAll(() => host.stop())

  it("exports the header alone when nothing matches", async () => {
    const { body, headers } = await exported(host, "?to=2001-01-01")
    expect(body).toMatch(/^id,created_at,status,amount,.*,purpose,.*closed_at\r\n$/)
    expect(headers.get("content-type")).toBe("text/csv; charset=utf-8")
    expect(headers.get("content-disposition")).toContain("attachment")
  })

  it.each([
    ["=1+1", "'=1+1"],
    ["+1", "'+1"],
    ["-1", "'-1"],
    ["@SUM(A1)", "'@SUM(A1)"],
    ["a;=1+1", '"a;=1+1"'],
    ["a\n=1+1", '"a\n=1+1"'],
    ['café, "日本"', '"café, ""日本"""'],
  ])("keeps the purpose %j as text", async (purpose, cell) => {
    const agent = await host.agent({ label: "=key" })
    const { spend_id } = await agent.spend("0.000007", { purpose })
    const { body } = await exported(host, `?key_id=${agent.id}`)
    expect(body.split("\r\n").slice(1)).toEqual([expect.stringMatching(`^${spend_id},`), ""])
    expect(body).toContain(`,held,0.000007,0.000007,false,openai.com,api_call,${cell},${agent.id},'=key,`)
  })

  it("is for owners, and names a bad filter", async () => {
    expect((await exported(host, "", null)).status).toBe(401)
    expect((await exported(host, "", (await host.agent()).key)).status).toBe(403)
    expect((await exported(host, "?from=yesterday")).body.error.message).toMatch(/^from: /)
  })
})

describe("a long export", () => {
  // Fails any read of a later page when the request says so.
  const wrapper = `import worker from "./index.js"
    export default { fetch: (request, env, context) => {
      const prepare = (text) => {
        if (request.headers.has("x-outage") && /FROM spends.*id </s.test(text)) throw new Error("D1 is down")
        return env.DB.prepare(text)
      }
      return worker.fetch(request, { ...env, DB: { prepare, batch: (all) => env.DB.batch(all) } }, context)
    } }`
  let host
  let database
  beforeAll(async () => {
    host = await startWorker({}, { wrapper })
    await (await host.agent()).spend(0.5)
    database = await host.miniflare.getD1Database("DB")
    await database
      .prepare(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO spends SELECT id || i, revision, key_id, status, amount_micros, provider, model, action_id,
        json_set(doc, '$.id', id || i) FROM n, spends`)
      .run()
  })
  afterAll(() => host.stop())

  it("has every row once, across pages", async () => {
    const ids = (await exported(host)).body
      .trimEnd()
      .split("\r\n")
      .slice(1)
      .map((row) => row.split(",")[0])
    expect([ids.length, new Set(ids).size]).toEqual([5001, 5001])
  })

  it("is an error, not a short file, if storage fails part of the way", async () => {
    const reply = await host.call("GET", "/v1/admin/spends.csv", { key: OWNER_KEY, headers: { "x-outage": "1" } })
    expect([reply.status, reply.body.error.code]).toEqual([503, "database_unavailable"])
  })

  it("is refused before it would pass a Worker's 50 queries", async () => {
    const spend = JSON.parse(await database.prepare("SELECT doc FROM spends").first("doc"))
    let reads = 0
    const endless = {
      keys: Effect.succeed([]),
      spends: () => Effect.sync(() => ({ data: [spend], cursor: String(++reads) })),
    }
    const failure = await Effect.runPromise(Effect.flip(Effect.provideService(spendsCsv({}), Records, endless)))
    expect(failure.message).toContain("More than 100,000 spends match")
    expect(reads).toBe(40)
  })
})
