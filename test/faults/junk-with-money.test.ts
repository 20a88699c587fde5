import fc from "fast-check"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { HOSTS } from "../support/hosts.ts"
import { HELLO, startProxy } from "../support/llm.ts"
import { JUNK, TEXT_JUNK, withJunk } from "./junk.ts"
import { LONG, queryOn, recount } from "./recount.ts"

const SPEND = { amount: 0.5, merchant: "openai.com", category: "api_call" }
const SESSION_LIMIT = 1

const cases = (names, values) => {
  const all = names.flatMap((name) => values.map((value) => [name, value]))
  return LONG ? all : fc.sample(fc.constantFrom(...all), { seed: 8, numRuns: 30 })
}

// Here the rest of each request is sound and costs something, so junk that is let in reaches the arithmetic.
describe.each(HOSTS)("on $name", ({ start }) => {
  let proxy
  beforeAll(async () => {
    proxy = await startProxy(start)
    await proxy.setPolicy({ unattended_daily_limit: null })
    await proxy.server.owner("POST", "/budgets", { entity_type: "org", limit: 1e6 })
  })
  afterAll(() => proxy.stop())

  it("no junk amount holds a cent", async () => {
    const agent = await proxy.agent()
    for (const junk of JUNK) {
      expect((await agent.post("/v1/spends", withJunk(SPEND, "amount", junk))).status, junk).toBeLessThan(500)
    }
    expect((await agent.spends()).filter(({ amount }) => amount !== 0)).toEqual([])
  })

  const sendJunk = async (send, all) => {
    const statuses = []
    for (const [name, junk] of all) {
      const { status } = await send(name, junk)
      expect(status, `${name}: ${junk.slice(0, 100)}`).toBeLessThan(500)
      statuses.push(status)
    }
    expect(statuses).toContain(200)
    return statuses.filter((status) => status === 200).length
  }

  it.each([
    [
      "/v1/chat/completions",
      { messages: HELLO },
      ["max_tokens", "max_completion_tokens", "n", "tools", "service_tier"],
    ],
    ["/v1/responses", { input: "Hello" }, ["max_output_tokens", "tools", "instructions", "previous_response_id"]],
    ["/v1/embeddings", { input: "Hello" }, ["dimensions"]],
    ["/v1/messages", { messages: HELLO, max_tokens: 9 }, ["system", "tools", "thinking"]],
  ])(
    "junk at %s is refused, or sent on under a hold",
    async (path, sound, more) => {
      const agent = await proxy.agent()
      const body = { ...sound, model: path === "/v1/messages" ? "test-claude" : "test-gpt" }
      const before = proxy.upstream.requests.length
      const served = await sendJunk(
        (name, junk) => agent.post(path, withJunk(body, name, junk)),
        cases([...Object.keys(body), "stream", ...more], JUNK),
      )
      expect(proxy.upstream.requests.length - before).toBe(served)
      await agent.closed(served)
      const spends = (await recount(queryOn(proxy.server))).filter(({ keyId }) => keyId === agent.id)
      expect(spends).toHaveLength(served)
      for (const { heldMicros, amountMicros } of spends) {
        expect([heldMicros, amountMicros].every(Number.isSafeInteger) && heldMicros > 0 && amountMicros >= 0).toBe(true)
      }
    },
    300_000,
  )

  it("junk in a model call's headers is refused, or the call is booked", async () => {
    const agent = await proxy.agent()
    const names = [
      "x-nullspend-session",
      "x-nullspend-customer",
      "x-nullspend-tags",
      "x-nullspend-action-id",
      "traceparent",
    ]
    const values = [...JUNK.filter((junk) => junk.length < 100), ...TEXT_JUNK]
    await agent.closed(await sendJunk((name, junk) => agent.chat({}, { [name]: junk }), cases(names, values)))
    await recount(queryOn(proxy.server))
  }, 300_000)

  it("junk beside a real amount holds just that amount, within a budget on each session", async () => {
    const agent = await proxy.agent()
    await proxy.server.owner("POST", "/budgets", { entity_type: "session", limit: SESSION_LIMIT })
    const approved = new Set()
    const spend = async (body, headers) => {
      const reply = await agent.post("/v1/spends", body, headers)
      if (reply.body.verdict === "approve") approved.add(reply.body.spend_id)
      return reply
    }
    let turn = 0
    const sound = () => ({ ...SPEND, session_id: `s${turn++}` })
    const names = ["merchant", "category", "purpose", "agent_id", "customer", "tags", "idempotency_key"]
    await sendJunk((name, junk) => spend(withJunk(sound(), name, junk)), cases(names, JUNK))
    await sendJunk((name, junk) => spend(sound(), { [name]: junk }), cases(["idempotency-key"], TEXT_JUNK))
    await sendJunk(
      (name, junk) => spend(withJunk(SPEND, name, junk)),
      [...JUNK, ...JUNK, ...JUNK].map((junk) => ["session_id", junk]),
    )

    const spends = (await recount(queryOn(proxy.server))).filter(({ keyId }) => keyId === agent.id)
    expect(new Map(spends.map(({ id, amountMicros }) => [id, amountMicros]))).toEqual(
      new Map([...approved].map((id) => [id, SPEND.amount * 1e6])),
    )
    const counts = spends.map(({ sessionId }) => spends.filter((other) => other.sessionId === sessionId).length)
    expect(Math.max(...counts) * SPEND.amount).toBe(SESSION_LIMIT)
  }, 300_000)
})
