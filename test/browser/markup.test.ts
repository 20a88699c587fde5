import { expect, it } from "vitest"
import { mcpOverHttp } from "../support/mcp.ts"
import { fitsSideways, goTo, PHONE, shows } from "./chromium.ts"
import { host, open } from "./dashboard.ts"

it("keeps markup in every field that an agent writes as text, and fits a phone", async () => {
  const mark = (name) => `<img/src=x/id=${name}>`
  const agent = await host.agent()
  for (const entity_type of ["agent", "session", "customer", "merchant", "category", "tag"])
    await host.owner("POST", "/budgets", { entity_type, limit: 100 })
  const fields = ["merchant", "category", "purpose", "agent_id", "session_id", "customer"]
  const words = { ...Object.fromEntries(fields.map((name) => [name, mark(name)])), tags: { note: mark("tag") } }
  words.purpose += `\u202E${"w".repeat(300)}`
  const { spend_id } = await agent.spend(0.5, words)
  await agent.post(`/v1/spends/${spend_id}/settle`, { provider: mark("provider"), model: mark("model") })
  expect((await agent.spend(3, { ...words, risk_hints: [mark("hint")] })).verdict).toBe("ask_human")
  const mcp = await mcpOverHttp(host.url, agent.key)
  const budgetId = (await host.owner("POST", "/budgets", { entity_type: "org", limit: 100 })).id
  await mcp.use("request_budget_increase", { amount: 1, budgetId, reason: mark("reason"), timeoutSeconds: 0 })
  await mcp.use("propose_action", {
    actionType: mark("type"),
    summary: mark("summary"),
    payload: { [mark("name")]: mark("value") },
    metadata: { note: mark("metadata") },
    timeoutSeconds: 0,
  })
  await mcp.close()

  const page = await open("inbox", PHONE)
  const proposed = ["hint", "reason", "type", "summary", "name", "value", "metadata"]
  for (const [title, names] of Object.entries({
    Inbox: [...fields, "tag", ...proposed],
    Overview: ["merchant", "model"],
    Ledger: [...fields, "tag", "provider", "model"],
    Journal: [...fields, "tag", ...proposed],
    Budgets: ["merchant", "category", "agent_id", "session_id", "customer", "tag"],
    Keys: [],
    Policy: [],
  })) {
    await goTo(page, title)
    const main = page.getByRole("main")
    await main.locator(".card:not(.loading)").first().waitFor()
    await main.locator("details").evaluateAll((all) => all.map((details) => details.toggleAttribute("open", true)))
    for (const name of names) await shows(main, mark(name))
    expect(await main.locator("img").count()).toBe(0)
    expect(await main.textContent()).not.toContain("\u202E")
    await fitsSideways(page)
  }
})
