import { afterEach, describe, expect, it, vi } from "vitest"
import { startNode, startWorker } from "../support/hosts.ts"
import { mcpOverHttp, mcpOverStdio } from "../support/mcp.ts"

const WAYS = [
  { name: "HTTP on Node", start: startNode, connect: (server, key) => mcpOverHttp(server.url, key) },
  { name: "HTTP on the Worker", start: startWorker, connect: (server, key) => mcpOverHttp(server.url, key) },
  {
    name: "stdio",
    start: startNode,
    connect: (server, key) => mcpOverStdio({ SPENDGATE_DATA: server.folder, SPENDGATE_API_KEY: key }),
  },
]

describe.each(WAYS)("the official MCP client over $name", ({ start, connect }) => {
  let server
  let mcp
  afterEach(async () => {
    await mcp.close()
    await server.stop()
  })

  const pendingAction = () =>
    vi.waitFor(async () => {
      const { data } = await server.owner("GET", "/actions?status=pending")
      expect(data).toHaveLength(1)
      return data[0]
    }, 10_000)

  it("spends, hits the limit, is granted more, spends again and sees it in the summary", async () => {
    server = await start()
    const agent = await server.agent({ limit: 5 })
    mcp = await connect(server, agent.key)
    const spend = { amount: 3, merchant: "openai", category: "api_call", purpose: "embeddings" }

    expect((await mcp.use("check_budget")).message).toBe(
      `$5.00 remaining on most constrained budget (api_key/${agent.id}).`,
    )
    const first = await mcp.use("authorize_spend", spend)
    expect(first).toMatchObject({ verdict: "approve", reason_codes: ["score_ok"], max_amount: 2 })
    expect(await mcp.use("authorize_spend", spend)).toMatchObject({
      verdict: "block",
      reason_codes: ["over_budget"],
      spend_id: null,
    })

    const progress = []
    const asking = mcp.use(
      "request_budget_increase",
      { amount: 10, reason: "one more batch" },
      { onprogress: (each) => progress.push(each.message) },
    )
    const action = await pendingAction()
    expect(action).toMatchObject({
      kind: "budget_increase",
      amount: 10,
      budgets: [{ limit: 5, held: 3 }],
      agent_words: { summary: "one more batch" },
    })
    await vi.waitFor(() => expect(progress[0]).toContain(action.id), 10_000)
    await server.owner("POST", `/actions/${action.id}/approve`, { amount: 4 })
    expect(await asking).toMatchObject({ status: "approved", approved: true, requestedDollars: 10, grantedDollars: 4 })

    const second = await mcp.use("authorize_spend", spend)
    expect(second.verdict).toBe("approve")
    const usage = { provider: "openai", model: "gpt-x", input_tokens: 100, output_tokens: 20 }
    expect(await mcp.use("settle_spend", { spend_id: second.spend_id, amount: 2.5, ...usage })).toMatchObject({
      status: "settled",
      amount: 2.5,
    })
    await mcp.use("settle_spend", { spend_id: first.spend_id })

    expect(await mcp.use("get_spend_summary")).toEqual({
      period: "30d",
      totalCostDollars: 5.5,
      totalRequests: 2,
      totalInputTokens: 100,
      totalOutputTokens: 20,
      costByModel: { api_call: 3, "gpt-x": 2.5 },
      costByProvider: { "openai.com": 3, openai: 2.5 },
      message: "Spend summary for the last 30d: $5.50 across 2 requests.",
    })
    expect((await mcp.use("check_budget")).budgets).toMatchObject([
      { limitDollars: 9, spendDollars: 5.5, heldDollars: 0, remainingDollars: 3.5 },
    ])
  })

  it("does not claim an approval for a wait that was cancelled", async () => {
    server = await start()
    const agent = await server.agent()
    mcp = await connect(server, agent.key)
    const spend = { amount: 20, merchant: "openai", category: "api_call" }
    const abort = new AbortController()
    const onprogress = () => abort.abort()
    await expect(
      mcp.use("authorize_spend", { ...spend, wait_seconds: 30 }, { signal: abort.signal, onprogress }),
    ).rejects.toThrow()
    const action = await pendingAction()
    await mcp.use("check_budget")
    await server.owner("POST", `/actions/${action.id}/approve`)

    // Long enough for a wait that was still alive to have woken.
    await new Promise((resolve) => setTimeout(resolve, 600))
    expect((await server.owner("GET", "/spends")).data).toEqual([])
    expect(await mcp.use("authorize_spend", spend)).toMatchObject({
      verdict: "approve",
      reason_codes: ["human_approved"],
      action_id: action.id,
    })
  })
})
