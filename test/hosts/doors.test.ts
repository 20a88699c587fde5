import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { HOSTS, launch, OWNER_KEY } from "../support/hosts.ts"
import { startProxy } from "../support/llm.ts"
import { mcpOverHttp } from "../support/mcp.ts"

const SPEND = { amount: 0.01, merchant: "openai.com", category: "api_call" }

describe.each(HOSTS)("every door of $name", ({ start }) => {
  let proxy
  let server
  beforeAll(async () => {
    proxy = await startProxy(start)
    server = proxy.server
  })
  afterAll(() => proxy.stop())

  const agentWithTools = async (details) => {
    const agent = await proxy.agent(details)
    const mcp = await mcpOverHttp(server.url, agent.key)
    onTestFinished(mcp.close)
    return { ...agent, use: mcp.use }
  }
  const budget = async (fields) => {
    const made = await server.owner("POST", "/budgets", fields)
    onTestFinished(() => server.owner("DELETE", `/budgets/${made.id}`))
    return made
  }
  const admin = (method, path, body, headers) =>
    server.call(method, `/v1/admin${path}`, { key: OWNER_KEY, body, headers })

  it.each([
    ["customer", "bob@acme.com", "bob@acme.com"],
    ["tag", "customer=acme", "acme"],
  ])("is stopped by a $0 budget on %s %s", async (entity_type, entity_id, customer) => {
    await budget({ entity_type, entity_id, limit: 0 })
    const { spend, use, chat } = await agentWithTools()
    const passes = async (customer) => [
      (await spend(0.01, { customer })).verdict === "approve",
      (await use("authorize_spend", { ...SPEND, customer })).verdict === "approve",
      (await chat({ max_tokens: 10 }, { "x-nullspend-customer": customer })).status === 200,
    ]
    expect([await passes(customer), await passes("other")]).toEqual([Array(3).fill(false), Array(3).fill(true)])
  })

  it("agrees on what binds a key when the counter of requests with no session is full", async () => {
    await budget({ entity_type: "session", limit: 1 })
    const { spend, use, get, budget: own } = await agentWithTools({ limit: 5 })
    await spend(1)
    const { budgets, mostConstrained } = await use("check_budget")
    expect(budgets.map(({ budgetId }) => budgetId)).toEqual([own.id])
    expect((await get("/api/budgets/status")).body.entities.map(({ id }) => id)).toEqual([own.id])
    expect(mostConstrained).toMatchObject({ remainingDollars: 4, willBlock: false })
  })

  it.each(["organisation", "key"])("shows that the %s is frozen", async (what) => {
    const { id, use, get } = await agentWithTools()
    const freeze = (frozen) =>
      server.owner(...(what === "key" ? ["PATCH", `/keys/${id}`] : ["PUT", "/freeze"]), { frozen })
    onTestFinished(() => freeze(false))
    await freeze(true)
    expect((await get("/api/policy")).body.budget.remaining_microdollars).toBe(0)
    expect((await get("/api/budgets/status")).body).toMatchObject({
      entities: [{ remainingMicrodollars: 0, policy: "strict_block" }],
      unattendedRemainingMicrodollars: 0,
    })
    const checked = await use("check_budget")
    expect(checked).toMatchObject({ frozen: true, mostConstrained: { remainingDollars: 0, willBlock: true } })
    expect(checked.message).toMatch(/^Spending is frozen/)
  })

  it("gives identical NullSpend actions an approval each, joins them at the tools, and marks a repeat", async () => {
    const { post, get, use } = await agentWithTools()
    const action = { agentId: "a", actionType: "send_email", payload: { to: "all" } }
    const create = async () => (await post("/api/actions", action)).body.id
    const [first, second] = await Promise.all([create(), create()])
    await server.owner("POST", `/actions/${first}/approve`)
    const begin = async (id) => (await post(`/api/actions/${id}/result`, { status: "executing" })).status
    expect([await begin(first), await begin(second)]).toEqual([200, 409])
    const { id: rejected } = await server.owner("POST", `/actions/${await create()}/reject`)
    expect((await get(`/api/actions/${await create()}`)).body.repeatOf).toBe(rejected)

    const propose = () => use("propose_action", { ...action, summary: "Mail all", waitForDecision: false })
    const [{ actionId }, joined] = await Promise.all([propose(), propose()])
    expect(joined.actionId).toBe(actionId)
    await server.owner("POST", `/actions/${actionId}/reject`)
    expect(await propose()).toMatchObject({ status: "pending", repeatOf: actionId })
  })

  it("reads a tool's objects, lists and flags that come as JSON text, and leaves text alone", async () => {
    const { use, get } = await agentWithTools()
    const proposal = { actionType: "db_write", payload: '{"rows":[1]}', summary: '{"a":1}', waitForDecision: "false" }
    const { actionId } = await use("propose_action", proposal)
    expect((await get(`/api/actions/${actionId}`)).body).toMatchObject({
      payload: { rows: [1] },
      metadata: { summary: '{"a":1}' },
    })
    for (const payload of ['{"rows":', "[1]"])
      await expect(use("propose_action", { ...proposal, payload })).rejects.toThrow("payload: must be a JSON object")
    const { spend_id } = await use("authorize_spend", { ...SPEND, tags: '{"team":"ml"}', risk_hints: "[]" })
    expect((await get(`/v1/spends/${spend_id}`)).body.tags).toEqual({ team: "ml" })
  })

  it("summarises many merchants as the largest and a remainder", async () => {
    const { post, use, get } = await agentWithTools({ reads: "own" })
    for (const from of [1, 76]) {
      const events = Array.from({ length: 75 }, (_, n) => from + n).map((n) => ({
        provider: `m${n}.example`,
        model: `model ${n}`,
        inputTokens: 0,
        outputTokens: 0,
        costMicrodollars: n * 1e6,
      }))
      expect((await post("/api/cost-events/batch", { events })).status).toBe(201)
    }
    const { costByProvider, costByModel } = await use("get_spend_summary")
    const { providers, models } = (await get("/nullspend-mcp/api/cost-events/summary")).body.data
    const shape = (costs) => [Object.keys(costs).at(-1), Object.values(costs).reduce((sum, each) => sum + each)]
    expect([costByProvider, costByModel, providers, models].map(shape)).toEqual([
      ...Array(2).fill(["(100 others)", 11_325]),
      ...Array(2).fill(["(50 others)", 11_325e6]),
    ])
  })

  it("saves an owner's repeated POST once, and refuses an edit of a budget that has changed meanwhile", async () => {
    const fields = { entity_type: "customer", entity_id: "etag", limit: 5 }
    const create = (body) => admin("POST", "/budgets", body, { "idempotency-key": "once" })
    const [first, again] = await Promise.all([create(fields), create(fields)])
    expect([first.status, again.status, again.body.id]).toEqual([201, 201, first.body.id])
    expect((await create({ ...fields, limit: 6 })).body.error.code).toBe("idempotency_conflict")

    const path = `/budgets/${first.body.id}`
    const seen = { "if-match": first.headers.get("etag") }
    await (await server.agent()).spend(1, { customer: "etag" })
    const edits = await Promise.all([7, 8].map((limit) => admin("PATCH", path, { limit }, seen)))
    expect(edits.map(({ status }) => status).sort()).toEqual([200, 412])
    expect((await admin("DELETE", path, undefined, seen)).body.error.code).toBe("changed_meanwhile")
    const current = { "if-match": (await admin("GET", path)).headers.get("etag") }
    expect((await admin("DELETE", path, undefined, current)).status).toBe(200)
  })

  it.each([
    [{ rules: [{ name: "r", effect: "block", merchant: "https://www.stripe.com/" }] }, "Write stripe.com"],
    [{ rules: [{ name: "r", effect: "block", merchant: "vercel.com netlify.com" }] }, "compared whole"],
    [{ rules: [{ name: "r", effect: "block", merchant: "Some Shop" }] }, "not a host"],
    [{ rules: [{ name: "r", effect: "block", amount_over: 30, amount_up_to: 10 }] }, "can never apply"],
    [{ rules: [{ name: "r", effect: "approve", merchant: "com" }] }, "anyone can get a domain"],
    [{ known_merchants: ["one.example, two.example"] }, "compared whole"],
  ])("warns of the policy %j", async (policy, warning) => {
    onTestFinished(() => proxy.setPolicy())
    expect((await proxy.setPolicy(policy)).warnings).toContainEqual(expect.stringContaining(warning))
  })

  it("saves neither the approval nor the rule when Always allow is given a public suffix", async () => {
    const { action_id } = await (await server.agent()).spend(7)
    const allow = (merchant) =>
      admin("POST", `/actions/${action_id}/allow`, { rule: { name: "always", effect: "approve", merchant } })
    onTestFinished(() => proxy.setPolicy())
    expect([(await allow("com")).status, (await allow("co.uk")).status]).toEqual([400, 400])
    expect(JSON.stringify(await server.owner("GET", "/policy"))).not.toContain("always")
    expect((await allow("shop.example")).body.status).toBe("approved")
  })

  it("leaves a right clock alone at spendgate reset-clock", async () => {
    const env = { SPENDGATE_URL: server.url, SPENDGATE_OWNER_KEY: OWNER_KEY }
    const { code, stdout } = await launch(["reset-clock"], env).exited
    expect([code, stdout]).toEqual([0, expect.stringContaining("is not ahead")])
  })
})
