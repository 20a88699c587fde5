import { readFileSync } from "node:fs"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { MIGRATIONS } from "../../adapters/outbound/storage/sql/migrate.ts"
import { OWNER_KEY, startDurable } from "../support/hosts.ts"
import { chatChunk, emit, HELLO, startProxy } from "../support/llm.ts"
import { httpShop, shopPolicy, toolAgent } from "../support/tool-servers.ts"

const soon = (look) => vi.waitFor(look, { timeout: 20_000, interval: 25 })

/**
 * Resets the object as Cloudflare may, runs a cron, moves the clock, and counts the object's calls. `before` runs on the
 * object's storage ahead of its own code.
 */
const instruments = (before = "") => `
import worker, { GateObject as Built } from "./index.js"
const control = { laterMs: 0, calls: [], open: 0, loseReplies: 0 }
const now = Date.now
Date.now = () => now() + control.laterMs
const counted = async (name, call) => {
  control.calls.push(name)
  control.open++
  return call.finally(() => control.open--)
}
export class GateObject extends Built {
  constructor(state, env) { const { sql, kv } = state.storage; ${before}; super(state, env) }
  reset() { this.ctx.abort("reset by the test") }
  serve(...args) { return counted("serve", super.serve(...args)) }
  decided(...args) { return counted("decided", super.decided(...args)) }
  async query(query) {
    const outcome = await counted("query", super.query(query))
    const holds = query.statements.some(({ text }) => text.includes("INSERT INTO spends"))
    if (holds && control.loseReplies > 0 && control.loseReplies--) throw new Error("Network connection lost.")
    return outcome
  }
}
export default { async fetch(request, env, context) {
  // Local workerd sees that a client has left only when it writes, so the test says when.
  if (request.headers.has("x-leaves")) {
    const leaving = new AbortController()
    const watch = setInterval(() => control.left && leaving.abort(), 10)
    return worker.fetch(new Request(request, { signal: leaving.signal }), env, context).finally(() => clearInterval(watch))
  }
  if (!request.url.endsWith("/control")) return worker.fetch(request, env, context)
  const { cron, reset, ...changes } = await request.json()
  Object.assign(control, changes)
  if (reset) await env.GATE.getByName("gate").reset().catch(() => {})
  if (cron) await worker.scheduled({ cron }, env, context)
  return Response.json(control)
} }`

const instrumented = async (env, { before, ...options } = {}) => {
  const server = await startDurable(env, { wrapper: instruments(before), ...options })
  onTestFinished(() => server.stop().catch(() => {}))
  return { ...server, control: async (body = {}) => (await server.call("POST", "/control", { body })).body }
}

const SPEND = { amount: 1, category: "api_call", merchant: "openai.com" }

const UNAVAILABLE = { status: 503, body: { error: { code: "database_unavailable" } } }

const pendingOn = (server) => soon(async () => (await server.owner("GET", "/actions?status=pending")).data[0].id)

describe("a Durable Object", () => {
  it("passes no limit, and loses or doubles no hold, when it is reset and then killed under load", async () => {
    let server = await instrumented()
    await server.owner("PUT", "/policy", { unattended_daily_limit: null })
    const { key, budget } = await server.agent({ limit: 150 })
    const names = Array.from({ length: 200 }, (_, at) => `payment-${at}`)
    const [answers, failures] = [[], []]
    let interrupting
    const interruptions = {
      30: () => server.control({ reset: true }),
      80: async () => {
        await server.stop()
        server = await instrumented({}, { folder: server.folder })
      },
    }
    const client = async () => {
      while (names.length > 0) {
        const name = names.pop()
        const headers = { "idempotency-key": name }
        const reply = await server.call("POST", "/v1/spends", { key, body: SPEND, headers }).catch(() => null)
        if (reply?.status === 200) interrupting = interruptions[answers.push(reply.body)]?.() ?? interrupting
        else {
          failures.push(reply)
          names.push(name)
          await interrupting
        }
      }
    }
    await Promise.all(Array.from({ length: 16 }, client))

    expect(failures).toContain(null)
    for (const failure of failures.filter(Boolean)) expect(failure).toMatchObject(UNAVAILABLE)
    const acknowledged = answers.flatMap(({ spend_id }) => spend_id ?? [])
    const stored = (await server.owner("GET", "/spends?limit=200")).data.map(({ spend_id, id = spend_id }) => id)
    expect([acknowledged.length, stored.toSorted()]).toEqual([150, acknowledged.toSorted()])
    expect(await server.owner("GET", `/budgets/${budget.id}`)).toMatchObject({ held: 150, remaining: 0 })
  })

  it("takes one call for a spend, and none for the site", async () => {
    const { control, agent, call } = await instrumented()
    const { spend } = await agent({ limit: 5 })
    await control({ calls: [] })
    expect([(await spend(1)).verdict, (await call("GET", "/app")).status]).toEqual(["approve", 200])
    expect((await control()).calls).toEqual(["serve"])
  })

  it("answers a waiter 503 when it is reset, and keeps the request for the next try", async () => {
    const server = await instrumented()
    const { post, spend } = await server.agent()
    const waiting = post("/v1/spends", { ...SPEND, amount: 20, wait_seconds: 50 })
    const id = await pendingOn(server)
    await server.control({ reset: true })
    expect(await waiting).toMatchObject(UNAVAILABLE)
    await server.owner("POST", `/actions/${id}/approve`)
    expect(await spend(20)).toMatchObject({ verdict: "approve", action_id: id })
  })

  it("ends the wait of a client that hangs up, and leaves it the approval", async () => {
    const server = await instrumented({}, { worker: { assets: undefined } })
    const { key, spend } = await server.agent()
    const body = { ...SPEND, amount: 20, wait_seconds: 50 }
    const waiting = server.call("POST", "/v1/spends", { key, body, headers: { "x-leaves": "yes" } })
    const id = await pendingOn(server)
    expect((await server.control()).open).toBe(1)
    await server.control({ left: true })
    expect((await waiting).status).toBe(499)
    await soon(async () => expect((await server.control()).open).toBe(0))
    await server.owner("POST", `/actions/${id}/approve`)
    expect((await server.owner("GET", "/spends")).data).toEqual([])
    expect(await spend(20)).toMatchObject({ verdict: "approve", action_id: id })
  })

  it("keeps a tool call's wait through a reset, and runs the call once", async () => {
    const shop = await httpShop()
    onTestFinished(shop.stop)
    const server = await instrumented({ SPENDGATE_UPSTREAMS: JSON.stringify({ mcp: { shop: shop.entry } }) })
    await server.owner("PUT", "/policy", shopPolicy("shop"))
    const calling = (await toolAgent(server, "shop")).use("refund", { amount: 5000 })
    const waits = (count) =>
      soon(async () => expect((await server.control()).calls.filter((name) => name === "decided")).toHaveLength(count))
    await waits(1)
    await server.control({ reset: true })
    await waits(2)
    await server.owner("POST", `/actions/${await pendingOn(server)}/approve`)
    expect([await calling, shop.notes().length]).toMatchObject([{ amount: 5000 }, 1])
  })

  it("holds once for a model call whose hold's reply is lost, and streams and settles it through a reset", async () => {
    const proxy = await startProxy(instrumented)
    onTestFinished(proxy.upstream.stop)
    const agent = await proxy.agent({ limit: 1 })
    await proxy.server.control({ loseReplies: 1 })
    const arriving = proxy.nextRequest()
    const chat = { model: "cents", max_tokens: 10, messages: HELLO, stream: true }
    const streaming = agent.openai.chat.completions.create(chat)
    const { response } = await arriving
    emit(response, chatChunk({ content: "Hel" }))
    const stream = await streaming
    expect((await proxy.server.control({ reset: true })).loseReplies).toBe(0)
    const usage = { ...chatChunk({}), choices: [], usage: { prompt_tokens: 1, completion_tokens: 3 } }
    emit(response, chatChunk({ content: "lo" }, "stop"), usage, "[DONE]").end()
    let text = ""
    for await (const { choices } of stream) text += choices[0]?.delta.content ?? ""
    expect([text, await agent.closed()]).toMatchObject(["Hello", [{ status: "settled", amount: 0.03 }]])
  })

  it("reads a large body only within its route's limit, whether or not its length is declared", async () => {
    const server = await instrumented()
    const { key } = await server.agent()
    const send = async (length, chunked) => {
      const text = JSON.stringify(SPEND).padEnd(length)
      const body = chunked ? new Blob([text]).stream() : text
      const headers = { authorization: `Bearer ${OWNER_KEY}` }
      const policy = {
        method: "PUT",
        headers,
        body: chunked ? new Blob(["{}".padEnd(length)]).stream() : "{}".padEnd(length),
      }
      const spend = { method: "POST", headers: { authorization: `Bearer ${key}` }, body }
      return [
        (await fetch(`${server.url}/v1/admin/policy`, { ...policy, duplex: "half" })).status,
        (await fetch(`${server.url}/v1/spends`, { ...spend, duplex: "half" })).status,
      ]
    }
    for (const chunked of [false, true]) {
      expect(await send(1000, chunked)).toEqual([200, 200])
      expect(await send(20_000, chunked)).toEqual([200, 413])
    }
  })

  it("sweeps day-old holds each hour, and drops old records each minute", async () => {
    const { control, agent, owner } = await instrumented({ SPENDGATE_RETENTION_DAYS: "2" })
    const { spend, get } = await agent()
    const { spend_id } = await spend(1)
    await control({ laterMs: 86_400_000, cron: "17 * * * *" })
    expect((await get(`/v1/spends/${spend_id}`)).body).toMatchObject({ status: "settled", estimated: true })
    await control({ laterMs: 100 * 86_400_000, cron: "* * * * *" })
    expect((await owner("GET", "/spends")).data).toEqual([])
  })

  it("brings an older format up to date", async () => {
    const initial = JSON.stringify(readFileSync("adapters/sql/migrations/0001_initial.sql", "utf8"))
    const before = `if (!kv.get("format")) { sql.exec(${initial}); kv.put("format", 1) }`
    const server = await instrumented({}, { before })
    expect((await (await server.agent({ limit: 5 })).spend(1)).verdict).toBe("approve")
  })

  it("refuses a newer format, says why, and approves nothing", async () => {
    const server = await instrumented({}, { before: `kv.put("format", ${MIGRATIONS.length + 1})` })
    expect(await server.call("POST", "/v1/score", { body: { amount: 1 } })).toMatchObject(UNAVAILABLE)
    const chat = { key: `sg_live_${"0".repeat(64)}`, body: { model: "gpt-4o", messages: HELLO } }
    expect((await server.call("POST", "/v1/chat/completions", chat)).status).toBe(503)
    expect(await server.call("GET", "/health")).toMatchObject({ status: 200, body: { db: "error" } })
    await soon(() => expect(server.logs()).toContain("written by a newer SpendGate"))
  })

  it("is named when it is not bound", async () => {
    const server = await startDurable({}, { worker: { durableObjects: {} } })
    onTestFinished(server.stop)
    expect(await server.call("POST", "/v1/score", { body: { amount: 1 } })).toMatchObject({
      status: 503,
      body: { error: { code: "configuration_error", message: expect.stringContaining("GATE") } },
    })
  })
})
