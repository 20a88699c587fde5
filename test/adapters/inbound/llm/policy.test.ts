import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest"
import { HOSTS } from "../../../support/hosts.ts"
import { chatChunk, chatReply, emit, HELLO, messageReply, PRICES, startProxy } from "../../../support/llm.ts"

const cents = (count) => ({ model: "cents", max_tokens: count })
const customer = (name) => ({ "x-nullspend-customer": name })
const session = (id) => ({ "x-nullspend-session": id })
const tags = (pairs) => ({ "x-nullspend-tags": JSON.stringify(pairs) })

describe.each(HOSTS)("the policy on model calls, on $name", ({ name: host, start }) => {
  let proxy
  let owner
  let sent
  let agent
  beforeAll(async () => {
    proxy = await startProxy((env) => {
      const url = env.OPENAI_UPSTREAM_URL
      const llm = {
        twin: { url, merchant: "openai.com" },
        gemini: { url, key: "gemini-key" },
        azure: { url, auth: "api-key", key: "azure-key", models: { prod: "gpt-4o-2024-08-06" } },
      }
      return start({ ...env, SPENDGATE_UPSTREAMS: JSON.stringify({ llm }) })
    })
    owner = proxy.server.owner
    sent = proxy.upstream.requests
  })
  beforeEach(async () => {
    proxy.reset()
    agent = await proxy.agent()
  })
  afterAll(() => proxy.stop())

  /** The action that a call is told to wait for. */
  const asked = async (calling) => {
    const { status, body } = await calling
    expect([status, body.error?.details?.action_id]).toEqual([403, expect.any(String)])
    return body.error.details.action_id
  }
  const approve = (id, body = {}) => owner("POST", `/actions/${id}/approve`, body)
  const statusOf = async (calling) => (await calling).status

  describe("an approval", () => {
    const ask = (conditions) =>
      proxy.setPolicy({
        prices: { ...PRICES, pennies: PRICES.cents },
        rules: [
          { name: "ask", effect: "ask_human", source: "llm", ...conditions },
          { name: "the rest", effect: "approve", source: "llm" },
        ],
      })

    it("serves no other key, upstream, model, customer or tag, and no larger amount", async () => {
      await ask()
      const labels = { ...customer("acme"), ...tags({ team: "ml" }) }
      const id = await asked(agent.chat(cents(20), labels))
      await approve(id)
      const others = [
        () => proxy.agent().then((other) => other.chat(cents(20), labels)),
        () => agent.post("/llm/twin/chat/completions", { ...cents(20), messages: HELLO }, labels),
        () => agent.chat({ ...cents(20), model: "pennies" }, labels),
        () => agent.chat({ ...cents(20), models: ["pennies"] }, labels),
        () => agent.chat(cents(20), { ...labels, ...customer("bigco") }),
        () => agent.chat(cents(20), { ...labels, ...tags({ team: "ops" }) }),
        () => agent.chat(cents(20), customer("acme")),
      ]
      for (const call of others) expect(await asked(call())).not.toBe(id)
      expect(sent).toEqual([])
      expect(await statusOf(agent.chat(cents(20), labels))).toBe(200)
      expect(await agent.closed()).toMatchObject([{ action_id: id, customer: "acme" }])

      await approve(await asked(agent.chat(cents(20), labels)))
      await asked(agent.chat(cents(21), labels))
      expect(sent).toHaveLength(1)
    })

    it("serves one of several racing calls, even from an agent that has restarted", async () => {
      await ask()
      await approve(await asked(agent.chat(cents(20), session("before"))))
      const racing = Array.from({ length: 5 }, () => statusOf(agent.chat(cents(20), session("after"))))
      expect((await Promise.all(racing)).sort()).toEqual([200, 403, 403, 403, 403])
      expect(sent).toHaveLength(1)
    })

    it("is for one session when that session's budget asked", async () => {
      await proxy.setPolicy()
      const budget = await owner("POST", "/budgets", { entity_type: "session", limit: 0.1, policy: "soft_block" })
      const id = await asked(agent.chat(cents(20), session("one")))
      await approve(id)
      expect(await asked(agent.chat(cents(20), session("two")))).not.toBe(id)
      expect(await statusOf(agent.chat(cents(20), session("one")))).toBe(200)
      await owner("DELETE", `/budgets/${budget.id}`)
    })

    it("that is pending, given or refused touches no call that needs none", async () => {
      await ask({ amount_over: 0.1 })
      const small = () => statusOf(agent.chat(cents(5)))
      const id = await asked(agent.chat(cents(20)))
      expect(await small()).toBe(200)
      await approve(id)
      expect([await small(), await statusOf(agent.chat(cents(20)))]).toEqual([200, 200])
      await owner("POST", `/actions/${await asked(agent.chat(cents(20)))}/reject`, {})
      expect(await small()).toBe(200)
      expect((await agent.chat(cents(20))).body.error.code).toBe("approval_rejected")
    })
  })

  it("blocks a model as a snapshot, under a vendor's prefix, behind a deployment and as a fallback", async () => {
    await proxy.setPolicy({
      prices: { "*": PRICES["test-gpt"] },
      rules: [
        { name: "no 4o", effect: "block", model: "gpt-4o" },
        { name: "the rest", effect: "approve", source: "llm" },
      ],
    })
    for (const [path, body] of [
      ["/v1", { model: "gpt-4o-2024-08-06" }],
      ["/llm/twin", { model: "openai/gpt-4o" }],
      ["/llm/twin", { model: "gpt-4o-mini", models: ["openai/gpt-4o"] }],
      ["/llm/azure/openai/deployments/prod", { model: "gpt-4o-mini" }],
    ])
      expect([body, (await agent.post(`${path}/chat/completions`, body)).body.error?.code]).toEqual([
        body,
        "rule_block",
      ])
    expect(sent).toEqual([])
    expect(await statusOf(agent.chat({ model: "gpt-4o-mini" }))).toBe(200)
  })

  it("prices a new version as its sibling, as an estimate, and tells the owner once", async () => {
    await proxy.setPolicy({ on_unpriced: "sibling", prices: { "acme-2-big": PRICES.cents } })
    for (const _ of [1, 2]) await agent.chat({ model: "acme-3-big", max_tokens: 9 })
    const spend = { model: "acme-3-big", amount: 0.02, estimated: true }
    expect(await agent.closed(2)).toMatchObject([spend, spend])
    const notices = (await owner("GET", "/audit")).data.filter(({ type }) => type === "model.unpriced")
    expect(notices.map(({ summary }) => summary)).toEqual([expect.stringMatching(/acme-3-big.*acme-2-big/)])
    expect((await agent.chat({ model: "acme-3-small" })).body.error.code).toBe("model_unpriced")
    expect(sent).toHaveLength(2)
  })

  describe("output_cap: fit", () => {
    const capOf = ({ headers }) => headers.get("x-spendgate-output-cap")

    it("writes the cap in each dialect's own field, and says so only when it does", async () => {
      await proxy.setPolicy({ output_cap: "fit", default_max_output_tokens: 50, min_output_tokens: 20 })
      agent = await proxy.agent({ limit: 0.305 })
      proxy.respond = (_, response) => response.writeHead(500).end()
      const calls = [
        ["/v1/chat/completions", { model: "cents" }, { max_completion_tokens: 30 }],
        ["/v1/responses", { model: "cents", max_output_tokens: 999 }, { max_output_tokens: 30 }],
        ["/v1/messages", cents(999), { max_tokens: 30 }],
        ["/llm/gemini/v1beta/models/cents:generateContent", {}, { generationConfig: { maxOutputTokens: 30 } }],
      ]
      for (const [index, [path, body, capped]] of calls.entries()) {
        expect(capOf(await agent.post(path, body))).toBe("30")
        expect(JSON.parse(sent[index].body)).toEqual({ ...body, ...capped })
        await agent.closed(index + 1)
      }
      expect(capOf(await agent.chat(cents(25)))).toBeNull()
      expect(JSON.parse(sent[4].body).max_tokens).toBe(25)
    })

    it("keeps racing uncapped calls to o3 within a strict $1", async () => {
      await proxy.setPolicy({ output_cap: "fit" })
      agent = await proxy.agent({ limit: 1 })
      proxy.respond = ({ body }) =>
        chatReply({ prompt_tokens: 8, completion_tokens: JSON.parse(body).max_completion_tokens ?? 100_000 })
      const replies = await Promise.all(Array.from({ length: 6 }, () => agent.chat({ model: "o3" })))
      expect(replies.map(({ status }) => status).sort()).toEqual([200, 200, 200, 200, 429, 429])
      expect(replies.filter((reply) => capOf(reply) === "32000")).toHaveLength(3)
      expect(replies.filter((reply) => capOf(reply) === null)).toHaveLength(2)
      await agent.closed(4)
      const { spent } = await owner("GET", `/budgets/${agent.budget.id}`)
      expect(spent).toBeLessThanOrEqual(1)
      expect(spent).toBeGreaterThan(0.99)
    })
  })

  it("charges a reply by what it says: nothing for a refusal inside a 200, and reasoning beside the output", async () => {
    await proxy.setPolicy({ prices: { house: { input: 2, output: 10 } } })
    const asking = { model: "house", max_tokens: 5000, stream: true }
    const usage = { prompt_tokens: 1000, completion_tokens: 50, total_tokens: 5050 }
    const chunk = {
      ...chatChunk({}, "stop"),
      usage: { ...usage, completion_tokens_details: { reasoning_tokens: 4000 } },
    }
    const start = { type: "message_start", message: messageReply({ input_tokens: 9000, output_tokens: 1 }) }
    const zeroed = { type: "message_delta", delta: { stop_reason: "end_turn" } }
    for (const [index, [path, events, spend]] of [
      ["messages", [{ type: "error", error: { type: "overloaded_error" } }], { status: "released" }],
      ["responses", [{ type: "response.failed", response: { output: [] } }], { status: "released" }],
      ["chat/completions", [chunk, "[DONE]"], { amount: 0.0425, estimated: false }],
      ["messages", [start, { ...zeroed, usage: { input_tokens: 0, output_tokens: 100 } }], { amount: 0.001 }],
    ].entries()) {
      proxy.respond = (_, response) => emit(response, ...events).end()
      await agent.post(`/v1/${path}`, asking)
      expect((await agent.closed(index + 1))[0]).toMatchObject(spend)
    }
  })

  it("gives a customer the labels that the spend API gives, however the name is sent", async () => {
    await proxy.setPolicy()
    const utf8 = (text) => Buffer.from(text).toString("latin1")
    const crowd = Object.fromEntries(Array.from({ length: 10 }, (_, index) => [`t${index}`, "x"]))
    const names = [
      ["Acme, Inc. (EU)", customer],
      ["Müller", () => ({ "x-nullspend-tags": '{"customer":"M\\u00fcller"}' })],
      ["東京 🏢", (name) => customer(utf8(name))],
      ["é".repeat(256), (name) => customer(utf8(name))],
      [" two\nlines\0 ", (name) => tags({ customer: name })],
      ["eleventh tag", (name) => tags({ ...crowd, customer: name })],
    ]
    for (const [index, [name, headersFor]] of names.entries()) {
      const { spend_id } = await agent.spend(0.001, { customer: name })
      await agent.post(`/v1/spends/${spend_id}/release`)
      await agent.chat(cents(9), headersFor(name))
      const [call, spend] = await agent.closed(2 * index + 2)
      expect([call.source, call.customer]).toEqual(["llm", spend.customer])
    }
  })

  it("reads a name in Latin-1, as fetch sends it, or refuses it where those bytes are lost", async () => {
    await proxy.setPolicy()
    await owner("POST", "/budgets", { entity_type: "customer", entity_id: "Söhne", limit: 0 })
    const error =
      host === "Node" ? { code: "customer_budget_exceeded" } : { message: expect.stringContaining("must be UTF-8") }
    for (const headers of [customer("Söhne"), tags({ customer: "Söhne" })])
      expect((await agent.chat(cents(1), headers)).body).toMatchObject({ error })
    expect(sent).toEqual([])
  })
})
