import { expect, it, onTestFinished } from "vitest"
import { standIn, startWorker } from "../support/hosts.ts"

const fresh = async (...options) => {
  const server = await startWorker(...options)
  onTestFinished(() => server.stop())
  return server
}

/** Counts D1 calls, fails them on request, runs timers 100 times as fast, and moves the clock. */
const INSTRUMENTED = `
import worker from "./index.js"
const control = { calls: 0, failing: false, laterMs: 0 }
const [wait, now] = [setTimeout, Date.now]
globalThis.setTimeout = (run, ms = 0) => wait(run, ms / 100)
Date.now = () => now() + control.laterMs
let bindings
const instrument = (env) => bindings ??= { ...env, DB: {
  prepare: (text) => env.DB.prepare(text),
  batch: (statements) => (control.calls++, control.failing ? Promise.reject(new Error("D1 is down")) : env.DB.batch(statements)),
} }
export default {
  async fetch(request, env, context) {
    if (!request.url.endsWith("/control")) return worker.fetch(request, instrument(env), context)
    const { cron, ...changes } = await request.json()
    Object.assign(control, changes)
    if (cron) await worker.scheduled({ cron }, instrument(env), context)
    const { calls } = control
    control.calls = 0
    return Response.json(calls)
  },
}`

const instrumented = async (env) => {
  const server = await fresh(env, { wrapper: INSTRUMENTED })
  /** Gives the D1 calls made since it was last called. */
  const control = async (body = {}) => (await server.call("POST", "/control", { body })).body
  return { ...server, control }
}

it("makes one D1 call for a free anonymous score, and one for an approved spend", async () => {
  const { call, control, agent } = await instrumented()
  expect([(await call("POST", "/v1/score", { body: { amount: 1 } })).status, await control()]).toEqual([200, 1])
  const { spend } = await agent({ limit: 5 })
  await spend(1)
  await control()
  expect([(await spend(1)).verdict, await control()]).toEqual(["approve", 1])
})

it("stays within 50 D1 calls for its longest waits, notifications included", async () => {
  const receiver = await standIn(() => ({}))
  onTestFinished(() => receiver.stop())
  const webhook = {
    WEBHOOK_URL: receiver.url,
    WEBHOOK_SECRET: `whsec_${btoa("x".repeat(32))}`,
    SLACK_WEBHOOK_URL: receiver.url,
  }
  const { control, agent } = await instrumented(webhook)
  const { spend, post } = await agent({ limit: 50 })
  const increase = { name: "request_budget_increase", arguments: { amount: 1, reason: "r", timeoutSeconds: 86_400 } }
  const waits = [
    () => spend(20, { wait_seconds: 86_400 }),
    () => post("/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: increase }),
  ]
  for (const wait of waits) {
    await control()
    expect(JSON.stringify(await wait())).toMatch(/ask_human|Timed out/)
    const calls = await control()
    expect(calls).toBeGreaterThan(10)
    expect(calls).toBeLessThanOrEqual(50)
  }
})

it("answers 503 while D1 fails, and recovers", async () => {
  const { call, control, agent } = await instrumented()
  const { post, spend } = await agent()
  await control({ failing: true })
  const score = {
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "score_spend", arguments: { amount: 1 } },
  }
  const unavailable = { error: { code: "database_unavailable" } }
  expect(await call("POST", "/v1/score", { body: { amount: 1 } })).toMatchObject({ status: 503, body: unavailable })
  expect(await post("/v1/spends", { amount: 0.1 })).toMatchObject({ status: 503, body: unavailable })
  expect(await call("POST", "/mcp", { body: score })).toMatchObject({
    status: 503,
    body: { error: { code: -32603, data: unavailable } },
  })
  expect(await call("GET", "/health")).toMatchObject({ status: 200, body: { db: "error" } })
  await control({ failing: false })
  expect((await spend(1)).verdict).toBe("approve")
})

it("sweeps day-old holds on its schedule", async () => {
  const { control, agent } = await instrumented()
  const { spend, get } = await agent()
  const { spend_id } = await spend(1)
  await control({ laterMs: 86_400_000, cron: "17 * * * *" })
  expect((await get(`/v1/spends/${spend_id}`)).body).toMatchObject({ status: "settled", amount: 1, estimated: true })
})

it("says so when it has no database, before it reads the body", async () => {
  const { call } = await fresh({}, { worker: { d1Databases: [] }, migrate: false })
  expect([(await call("GET", "/health")).body.db, (await call("GET", "/v1/policy")).status]).toEqual(["missing", 200])
  expect(await call("POST", "/v1/score", { body: "{" })).toMatchObject({
    status: 503,
    body: { error: { code: "database_unavailable" } },
  })
})

it("keeps the owner's routes shut with no owner key, and names one that is too short", async () => {
  const shut = await fresh({ SPENDGATE_OWNER_KEY: "" })
  expect([
    (await shut.call("GET", "/v1/admin/keys", { key: "null" })).status,
    (await shut.call("POST", "/v1/score", { body: { amount: 1 } })).status,
  ]).toEqual([401, 200])
  const short = await fresh({ SPENDGATE_OWNER_KEY: "short" })
  expect(await short.call("GET", "/v1/admin/keys", { key: "short" })).toMatchObject({
    status: 503,
    body: { error: { message: expect.stringContaining("24 characters") } },
  })
})
