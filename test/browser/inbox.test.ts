import { expect, it } from "vitest"
import { mcpOverHttp } from "../support/mcp.ts"
import { complete, eventually, press, shows } from "./chromium.ts"
import { host, open, refresh, TOOL } from "./dashboard.ts"

it("shows the evidence, and takes a rejection by keyboard alone", async () => {
  const agent = await host.agent({ limit: 50 })
  await agent.spend(12, TOOL)
  const page = await open("inbox")
  for (const text of [
    "$12.00 at tools.example",
    "42of 100",
    "Amount −28",
    "Merchant −18",
    "Category −12",
    "too low to go ahead",
    "$50.00 → $38.00 left",
    "min left",
  ])
    await shows(page.getByRole("article"), text)
  await eventually(async () => {
    await page.keyboard.press("Tab")
    return page.evaluate(() => document.activeElement.textContent)
  }).toBe("Reject")
  await page.keyboard.press("Enter")
  await page.getByRole("dialog").waitFor()
  await page.keyboard.type("We have a licence")
  await page.keyboard.press("Enter")
  await shows(page.getByRole("region", { name: "Earlier requests" }), "rejected")
  expect((await agent.spend(12, TOOL)).reasons[0]).toContain("We have a licence")
})

it("grants another amount, for good", async () => {
  const agent = await host.agent({ limit: 1, reset_interval: "yearly" })
  const mcp = await mcpOverHttp(host.url, agent.key)
  const asking = mcp.use("request_budget_increase", { amount: 5000, reason: "More" })
  const page = await open("inbox")
  await press(page, /Grant another/)
  await complete(page, { "Raise the budget by": "$1,000.50", "for good": true }, "Grant")
  expect((await asking).grantedDollars).toBe(1000.5)
  expect((await host.owner("GET", `/budgets/${agent.budget.id}`)).limit).toBe(1001.5)
  await mcp.close()
})

it("says so when another owner decided first", async () => {
  const { action_id } = await (await host.agent()).spend(12, TOOL)
  const page = await open("inbox")
  await page.route("**/approve", (route) =>
    host.owner("POST", `/actions/${action_id}/reject`).then(() => route.continue()),
  )
  await press(page, "Approve $12.00")
  await page.getByText(/Your answer was not taken.*already rejected/).waitFor()
})

it("keeps a half-typed reason when the request is answered elsewhere", async () => {
  const { action_id } = await (await host.agent()).spend(12, TOOL)
  const page = await open("inbox")
  await press(page, "Reject")
  await page.getByLabel("Reason").fill("We have a lic")
  await host.owner("POST", `/actions/${action_id}/approve`)
  await refresh(page)
  await shows(page.getByRole("dialog"), "no longer waiting")
  expect(await page.getByLabel("Reason").inputValue()).toBe("We have a lic")
})

it("marks a request that repeats a rejected one", async () => {
  const mcp = await mcpOverHttp(host.url, (await host.agent({ limit: 1 })).key)
  const ask = () => mcp.use("request_budget_increase", { amount: 50, reason: "More", timeoutSeconds: 0 })
  await ask()
  const page = await open("inbox")
  await press(page, "Reject")
  expect(await page.getByRole("article").textContent()).not.toContain("asked for this before")
  await complete(page, {}, "Reject")
  await ask()
  await refresh(page)
  await shows(page.getByRole("main"), "The agent has asked for this before, and it was rejected.")
  await mcp.close()
})
