import { randomUUID } from "node:crypto"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { HOSTS } from "../../../support/hosts.ts"
import { cost } from "../../../support/nullspend.ts"

const EMAIL = { agentId: "mailer", actionType: "send_newsletter", payload: { to: "a@example.com" } }

const once = (key = `ns_${randomUUID()}`) => ({ "idempotency-key": key })

describe.each(HOSTS)("NullSpend's API on $name", ({ start }) => {
  let server
  beforeAll(async () => {
    server = await start()
  })
  afterAll(() => server.stop())

  /** An agent that calls as NullSpend's SDKs do. */
  const client = async (details) => {
    const agent = await server.agent(details)
    const send = (method, path, body, headers) =>
      server.call(method, path, {
        body,
        headers: {
          "x-nullspend-key": agent.key,
          "nullspend-version": "2026-04-01",
          "content-type": "application/json",
          ...headers,
        },
      })
    const get = (path, headers) => send("GET", path, undefined, headers)
    return {
      ...agent,
      get,
      gate: agent.post,
      post: (path, body, headers) => send("POST", path, body, headers),
      events: async (query = "") => (await get(`/api/cost-events?apiKeyId=ns_key_${agent.id}&${query}`)).body.data,
      spent: async () => (await server.owner("GET", `/budgets/${agent.budget.id}`)).spent,
    }
  }

  // First, while the organisation has spent nothing else.
  it("summarises costs as arrays, and as maps for NullSpend's MCP server", async () => {
    const agent = await client({ label: "reporter" })
    const traceId = "a".repeat(32)
    await agent.post("/api/cost-events/batch", {
      events: [
        cost({
          traceId,
          cachedInputTokens: 40,
          reasoningTokens: 4,
          costBreakdown: { input: 600, output: 300, cached: 100 },
        }),
        cost({ provider: "azure", costMicrodollars: 5000, tags: { _ns_estimated: "true" } }),
        cost({ provider: "mcp", model: "fs/read", eventType: "tool", costMicrodollars: 20, durationMs: 30 }),
        cost({ provider: "mcp", model: "fs/read", eventType: "tool", costMicrodollars: 20 }),
      ],
    })
    const share = (totalCostMicrodollars, requestCount) => ({ totalCostMicrodollars, requestCount })
    const { data } = (await agent.get("/api/cost-events/summary")).body
    expect(data).toMatchObject({
      totals: {
        totalCostMicrodollars: 6040,
        totalRequests: 4,
        totalInputTokens: 400,
        totalOutputTokens: 40,
        period: "30d",
      },
      daily: [{ date: expect.stringMatching(/^\d{4}-\d\d-\d\d$/), totalCostMicrodollars: 6040 }],
      models: [
        { provider: "azure", model: "gpt-x", ...share(5000, 1) },
        { provider: "openai", model: "gpt-x", ...share(1000, 1), cachedInputTokens: 40, reasoningTokens: 4 },
        { provider: "mcp", model: "fs/read", ...share(40, 2), inputTokens: 200, outputTokens: 20 },
      ],
      providers: [{ provider: "azure" }, { provider: "openai" }, { provider: "mcp", ...share(40, 2) }],
      sources: [{ source: "api", ...share(6040, 4) }],
      traces: [{ traceId, ...share(1000, 1) }],
      keys: [{ apiKeyId: `ns_key_${agent.id}`, keyName: "reporter", ...share(6040, 4) }],
      tools: [{ model: "fs/read", ...share(40, 2), avgDurationMs: 30 }],
      costBreakdown: { inputCost: 600, outputCost: 300, cachedCost: 100, reasoningCost: 0 },
    })
    expect((await agent.get("/api/cost-events/summary?period=7d&excludeEstimated=true")).body.data).toMatchObject({
      totals: { totalCostMicrodollars: 1040, period: "7d" },
      daily: [{ totalCostMicrodollars: 1040 }],
    })
    expect((await agent.get("/nullspend-mcp/api/cost-events/summary")).body.data).toEqual({
      ...data,
      models: { "gpt-x": 6000, "fs/read": 40 },
      providers: { azure: 5000, openai: 1000, mcp: 40 },
    })
    expect((await agent.get("/nullspend-mcp/api/budgets")).body).toEqual({ data: [] })
  })

  it("carries an action from proposal to result, and lets one of two racers start it", async () => {
    const agent = await client()
    const header = once()
    const proposal = { ...EMAIL, metadata: { summary: "Send it", environment: "prod" }, unknown: 1 }
    const created = await agent.post("/api/actions", proposal, header)
    const { id, expiresAt } = created.body.data
    expect(created).toMatchObject({
      status: 201,
      body: { id, status: "pending", expiresAt, data: { status: "pending" } },
    })
    const result = (body, headers) => agent.post(`/api/actions/${id}/result`, body, headers)
    expect((await result({ status: "executing" })).body.error.code).toBe("invalid_action_transition")
    expect((await agent.post(`/api/actions/${id}/approve`, {})).status).toBe(404)
    expect((await server.owner("POST", `/actions/${id}/approve`)).agent_words.summary).toBe("Send it")

    const replay = await agent.post("/api/actions", proposal, header)
    expect([replay.status, replay.body, replay.headers.get("x-idempotent-replayed")]).toEqual([
      201,
      created.body,
      "true",
    ])
    expect((await agent.post("/api/actions", EMAIL, header)).body.error.code).toBe("idempotency_conflict")

    const keys = [once(), once()]
    const race = await Promise.all(keys.map((key) => result({ status: "executing" }, key)))
    expect(race.map(({ status }) => status).toSorted()).toEqual([200, 409])
    const done = await result({ status: "executed", result: { value: 3 } })
    expect(done.body).toMatchObject({ id, status: "executed", data: { executedAt: expect.any(String) } })
    const winner = race.findIndex(({ status }) => status === 200)
    expect((await result({ status: "executing" }, keys[winner])).body).toEqual(race[winner].body)

    const { data, ...top } = (await agent.get(`//api/actions/${id}`)).body
    expect(top).toEqual(data)
    expect(data).toMatchObject({
      ...EMAIL,
      status: "executed",
      result: { value: 3 },
      approvedBy: "owner",
      rejectedBy: null,
      environment: "prod",
      sourceFramework: null,
    })
    const stranger = await client()
    for (const path of ["", "/costs"]) expect((await stranger.get(`/api/actions/${id}${path}`)).status).toBe(404)
  })

  it.each([
    [undefined, 3600],
    [60, 60],
    [0, 604_800],
    [null, 604_800],
    [2_592_000, 604_800],
  ])("gives expiresInSeconds %s a life of %i s", async (expiresInSeconds, seconds) => {
    const agent = await client()
    const { id } = (await agent.post("/api/actions", { ...EMAIL, expiresInSeconds })).body
    const { createdAt, expiresAt } = (await agent.get(`/api/actions/${id}`)).body
    expect(Date.parse(expiresAt) - Date.parse(createdAt)).toBe(seconds * 1000)
  })

  it("checks an increase when it is made, and leaves it approved for the SDK to finish", async () => {
    const agent = await client({ limit: 5 })
    const increase = (payload) =>
      agent.post("/api/actions", {
        agentId: "a",
        actionType: "budget_increase",
        payload: {
          entityType: "api_key",
          entityId: "unknown",
          requestedAmountMicrodollars: 3_000_000,
          reason: "more",
          ...payload,
        },
      })
    expect(await increase({ entityId: "ns_key_gone" })).toMatchObject({
      status: 404,
      body: { error: { code: "budget_entity_not_found" } },
    })
    expect((await increase({ reason: "" })).body.error.details.issues).toMatchObject([{ path: ["payload", "reason"] }])
    const { id } = (await increase()).body
    await server.owner("POST", `/actions/${id}/approve`, { amount: 1 })
    expect((await agent.get(`/api/actions/${id}`)).body).toMatchObject({
      status: "approved",
      approvedAmountMicrodollars: 1_000_000,
    })
    expect((await agent.post(`/api/actions/${id}/result`, { status: "executing" })).status).toBe(200)
    expect((await agent.get("/api/budgets/status")).body.entities).toMatchObject([{ limitMicrodollars: 6_000_000 }])
  })

  it("lists the spend that an action approved", async () => {
    const agent = await client()
    const { action_id } = await agent.spend(20)
    await server.owner("POST", `/actions/${action_id}/approve`)
    const { spend_id } = await agent.spend(20)
    expect((await agent.get(`/api/actions/${action_id}/costs`)).body).toEqual({ data: [] })
    await agent.gate(`/v1/spends/${spend_id}/settle`, { amount: 19 })
    expect((await agent.get(`/api/actions/${action_id}/costs`)).body.data).toMatchObject([
      {
        id: spend_id.replace("spd_", "ns_evt_"),
        provider: "openai.com",
        model: "api_call",
        costMicrodollars: 19_000_000,
      },
    ])
    expect(await agent.events(`requestId=${spend_id}`)).toMatchObject([{ requestId: spend_id }])
    expect(await agent.events(`requestId=${spend_id}&model=other`)).toEqual([])
  })

  it("charges a reported cost once, even past the limit, and the gate then blocks", async () => {
    const agent = await client({ limit: 1 })
    const event = cost({ costMicrodollars: 600_000 })
    const header = once()
    const [first, retry] = [
      await agent.post("/api/cost-events", event, header),
      await agent.post("/api/cost-events", event, header),
    ]
    expect(first).toMatchObject({
      status: 201,
      body: { id: expect.stringMatching(/^ns_evt_[0-9a-f-]{36}$/), data: { id: first.body.id } },
    })
    expect([retry.status, retry.body, retry.headers.get("x-idempotent-replayed")]).toEqual([201, first.body, "true"])
    const keyed = { ...event, idempotencyKey: "call-1" }
    expect((await agent.post("/api/cost-events", keyed)).status).toBe(201)
    expect((await agent.post("/api/cost-events", keyed)).status).toBe(200)
    expect((await agent.post("/api/cost-events/batch", { events: [keyed] }, once())).body).toEqual({
      inserted: 0,
      ids: [],
    })
    expect(await agent.spent()).toBe(1.2)
    expect((await agent.spend(0.01)).reason_codes).toContain("over_budget")
  })

  it("counts a batch sent twice once, and stores nothing of a batch with a bad event", async () => {
    const agent = await client({ limit: 1 })
    const batch = (events, headers) => agent.post("/api/cost-events/batch", { events }, headers)
    const bad = await batch([cost(), cost(), cost({ costMicrodollars: -1 })], once())
    expect(bad).toMatchObject({
      status: 400,
      body: {
        error: {
          code: "validation_error",
          message: expect.stringContaining("events[2].costMicrodollars"),
          details: { issues: [{ path: ["events", 2, "costMicrodollars"] }] },
        },
      },
    })
    expect(await agent.events()).toEqual([])

    const header = once()
    const events = [cost(), cost(), cost({ idempotencyKey: "own" })]
    const replies = [
      ...(await Promise.all([batch(events, header), batch(events, header)])),
      await batch(events, header),
    ]
    for (const reply of replies)
      expect(reply).toMatchObject({ status: 201, body: { inserted: 3, ids: replies[0].body.ids } })
    expect((await batch([...events, cost()], header)).status).toBe(409)
    expect(await agent.spent()).toBe(0.003)
  })

  it("filters events, with AND", async () => {
    const agent = await client({ label: "filtered" })
    const traceId = "b".repeat(32)
    const details = { traceId, sessionId: "s 1", tags: { team: "a&b", customer: "acme" }, idempotencyKey: "r1" }
    await agent.post("/api/cost-events/batch", {
      events: [
        cost({ ...details, model: "first", eventType: "tool", toolName: "read" }),
        cost({ provider: "azure", sessionId: "" }),
      ],
    })
    const models = async (query) => (await agent.events(query)).map(({ model }) => model)
    const firstOnly = [
      "model=first",
      "provider=openai",
      `traceId=${traceId}`,
      "sessionId=s+1",
      "requestId=r1",
      "tag.team=a%26b&tag.customer=acme",
    ]
    for (const query of firstOnly) expect(await models(query), query).toEqual(["first"])
    for (const query of ["source=api", "budgetStatus=skipped", "other=1"])
      expect(await models(query), query).toEqual(["gpt-x", "first"])
    for (const query of [
      "source=proxy",
      "source=mcp",
      "budgetStatus=denied",
      "model=first&provider=azure",
      "tag.team=c",
    ])
      expect(await models(query), query).toEqual([])
    expect(await agent.events("model=first")).toMatchObject([
      { keyName: "filtered", customerId: "acme", eventType: "tool", toolName: "read", durationMs: null, source: "api" },
    ])
  })

  it("tells the SDKs only of strict budgets that bind the caller", async () => {
    const agent = await client({ user: "grace", limit: 0, policy: "warn" })
    await client({ limit: 0 })
    expect((await agent.get("/api/policy")).body).toMatchObject({
      budget: null,
      allowed_models: null,
      allowed_providers: null,
    })
    await server.owner("POST", "/budgets", {
      entity_type: "user",
      entity_id: "grace",
      limit: 2,
      reset_interval: "yearly",
    })
    const session = await server.owner("POST", "/budgets", {
      entity_type: "session",
      limit: 0.9,
      reset_interval: "minutely",
    })
    await agent.post("/api/cost-events", cost({ sessionId: "s" }))
    await agent.spend(0.5, { session_id: "s" })
    expect((await agent.get("/api/policy")).body).toMatchObject({
      budget: {
        entity_type: "user",
        entity_id: "grace",
        max_microdollars: 2_000_000,
        spend_microdollars: 1000,
        remaining_microdollars: 1_499_000,
        period_end: expect.any(String),
      },
      session_limit_microdollars: 900_000,
    })
    expect((await agent.get("/api/budgets/status")).body.entities).toMatchObject([
      { entityId: "ns_usr_grace", heldMicrodollars: 500_000, remainingMicrodollars: 1_499_000 },
      { entityId: `ns_key_${agent.id}`, policy: "warn", currentPeriodStart: null },
    ])
    expect((await agent.get("/api/budgets")).body.data).toContainEqual(
      expect.objectContaining({
        id: session.id,
        entityType: "session",
        resetInterval: "minutely",
        maxBudgetMicrodollars: 900_000,
      }),
    )
    expect((await agent.get("/api/auth/introspect")).body).toEqual({
      userId: "ns_usr_grace",
      keyId: `ns_key_${agent.id}`,
    })
    await server.owner("DELETE", `/budgets/${session.id}`)
  })

  it("refuses bad input in NullSpend's envelope, with the reason in the message", async () => {
    const agent = await client()
    const result = `/api/actions/ns_act_${randomUUID()}/result`
    const cases = [
      [`/api/actions/${randomUUID()}`, undefined, "id:"],
      ["/api/cost-events?limit=101", undefined, "limit:"],
      ["/api/cost-events?cursor=%7B", undefined, "cursor:"],
      ["/api/cost-events?tag.a%20b=1", undefined, "tag:"],
      ["/api/cost-events/summary?period=1d", undefined, "period:"],
      ["/api/actions", [], "body:"],
      ["/api/actions", { ...EMAIL, metadata: null }, "metadata:"],
      ["/api/actions", { ...EMAIL, expiresInSeconds: 1.5 }, "expiresInSeconds:"],
      [result, { status: "failed" }, "errorMessage: is required"],
      [result, { status: "executed", errorMessage: "x" }, "errorMessage: must be left out"],
      [result, { status: "executing", result: {} }, "result:"],
      ["/api/cost-events", cost({ traceId: "x" }), "traceId:"],
      ["/api/cost-events/batch", { events: [] }, "events: must list 1 to 100"],
      ["/api/cost-events/batch", { events: Array(101).fill(cost()) }, "events: must list 1 to 100"],
      ["/api/cost-events/batch", { events: "none" }, "events: must be a list"],
      ["/api/cost-events/batch", { events: [cost(), null] }, "events[1]: must be a JSON object"],
    ]
    for (const [path, body, reason] of cases) {
      expect(await (body ? agent.post(path, body) : agent.get(path)), path).toMatchObject({
        status: 400,
        body: { error: { code: "validation_error", message: expect.stringContaining(reason) } },
      })
    }
    expect((await agent.post("/api/actions", "{")).body.error).toMatchObject({ code: "invalid_json", details: null })
    expect((await agent.post(result, { status: "executing" })).status).toBe(404)

    const free = (await server.call("POST", "/v1/keys", { body: {} })).body.api_key
    expect((await server.call("GET", "/api/budgets", { key: free })).status).toBe(403)
    await server.owner("DELETE", `/keys/${agent.id}`)
    const revoked = await agent.get("/api/cost-events", { "x-request-id": "r-1" })
    expect(revoked).toMatchObject({ status: 401, body: { error: { code: "authentication_required" } } })
    expect(Object.fromEntries(revoked.headers)).toMatchObject({
      "x-request-id": "r-1",
      "nullspend-version": "2026-04-01",
      "cache-control": "private, no-store",
    })
  })

  it("describes its routes in OpenAPI", async () => {
    const { paths, components } = (await server.call("GET", "/openapi.json")).body
    expect(Object.keys(paths).filter((path) => path.startsWith("/api/"))).toEqual(
      expect.arrayContaining(["/api/actions", "/api/budgets", "/api/cost-events", "/api/policy", "/api/tool-costs"]),
    )
    expect(JSON.stringify(paths["/api/cost-events/batch"].post.requestBody)).toContain("schemas/NullSpendNewCost")
    expect(components.schemas.NullSpendNewCost.required).toContain("costMicrodollars")
  })

  it("pages through 1,000 events that share timestamps, and yields each once", async () => {
    const agent = await client()
    const stored = []
    for (let batch = 0; batch < 10; batch++)
      stored.push(...(await agent.post("/api/cost-events/batch", { events: Array(100).fill(cost()) }, once())).body.ids)
    const seen = []
    let cursor = null
    do {
      const query = new URLSearchParams({
        apiKeyId: agent.id,
        limit: "73",
        ...(cursor && { cursor: JSON.stringify(cursor) }),
      })
      const { body } = await agent.get(`/api/cost-events?${query}`)
      seen.push(...body.data)
      cursor = body.cursor
    } while (cursor !== null)
    expect(new Set(seen.map(({ createdAt }) => createdAt)).size).toBeLessThanOrEqual(10)
    expect(new Set(stored).size).toBe(1000)
    expect(seen.map(({ id }) => id)).toEqual(stored.toReversed())
  })
})
