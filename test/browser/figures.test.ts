import { expect, it } from "vitest"
import { complete, eventually, fitsSideways, goTo, openScreen, press, shows, TOUCH } from "./chromium.ts"
import { browser, host, open, refresh, TOOL } from "./dashboard.ts"
import { hostWithPast } from "./past.ts"

it("says when a budget runs out, whose figure it shows, and never rounds up what is left", async () => {
  const past = await hostWithPast(
    [{ atMs: Date.now() - 10 * 86_400_000, amount: 20.004, customer: "acme" }],
    [
      { entity_type: "org", limit: 30 },
      { entity_type: "customer", limit: 21 },
    ],
  )
  const budgets = (await openScreen(browser, past, "overview")).getByRole("region", { name: "Budgets" })
  await shows(budgets, "At this rate it runs out in 5 days.")
  await shows(budgets, "$0.99 leftFullest: acme")
})

it("gives a ceiling once a rule stops every model call, and none while one gets through", async () => {
  await host.agent()
  const { rules } = await host.owner("GET", "/policy")
  const stop = (more) =>
    host.owner("PUT", "/policy", { rules: [...rules, { name: "none", effect: "block", source: "llm", ...more }] })
  for (const hole of [{ amount_over: 1 }, { amount_up_to: 9 }, { except: { model: "gpt-4o" } }, { tag: "team=ml" }]) {
    await stop(hole)
    expect((await host.owner("GET", "/exposure")).ceiling).toBe(null)
    expect((await host.owner("GET", "/summary")).model_calls_unlimited).toBe(true)
  }
  await stop({})
  await shows((await open("overview")).getByRole("region", { name: "Without you" }), "At most $")
  expect((await host.owner("GET", "/summary")).model_calls_unlimited).toBe(false)
})

it("warns when approvals together pass a budget, and tells the journal who decided what", async () => {
  const agent = await host.agent({ label: "buyer", limit: 20 })
  for (const amount of [12, 11]) await agent.spend(amount, TOOL)
  const page = await open("inbox")
  const second = page.getByRole("article").filter({ hasText: "$11.00" })
  await press(page, "Approve $12.00")
  await shows(second, "$12.00 of this budget is already approved for other requests")
  await press(second, "Reject")
  await complete(page, { Reason: "One is enough" }, "Reject")
  await goTo(page, "Journal")
  await shows(page.locator("summary").first(), "Rejected $11.00 at tools.example, asked by buyer")
  await shows(page.locator("summary").first(), "One is enough")
  expect(await page.locator("main").textContent()).not.toMatch(/"kind"|api_key key_/)
})

it("marks the request, the budget and the rule of a frozen key", async () => {
  const agent = await host.agent({ label: "buyer", limit: 20 })
  await agent.spend(12, TOOL)
  await host.owner("POST", "/policy/rules", { name: "big", effect: "block", key_id: agent.id, amount_over: 99 })
  await host.owner("PATCH", `/keys/${agent.id}`, { frozen: true })
  const page = await open("inbox")
  await shows(page.getByRole("article"), "This key is frozen, so it can spend nothing")
  await press(page, "Approve $12.00")
  await page.getByText("Approved $12.00 at tools.example, but its key is frozen.").waitFor()
  for (const screen of ["Budgets", "Policy"]) {
    await goTo(page, screen)
    await shows(page.locator("main"), "buyer (frozen)")
  }
})

it("shows the latest decision behind many waiting requests, and says so when a poll hangs", async () => {
  const agents = [await host.agent(), await host.agent()]
  await host.owner("POST", `/actions/${(await agents[0].spend(12, TOOL)).action_id}/reject`, {})
  await Promise.all(Array.from({ length: 64 }, (_, n) => agents[n % 2].spend(6 + n / 100, TOOL)))
  const page = await open("inbox")
  await shows(page.getByRole("region", { name: "Earlier requests" }), "$12.00")
  await page.clock.install()
  await page.route("**/actions?*status=pending*", () => {})
  await refresh(page)
  await page.clock.fastForward(11_000)
  await shows(page.getByRole("alert"), "SpendGate is slow to answer. What you see may be out of date.")
})

it("on a phone, shows the end of a long merchant, has large targets, and keeps the focus", async () => {
  const agent = await host.agent({ limit: 20 })
  await Promise.all(Array.from({ length: 50 }, () => agent.spend(0.01)))
  await agent.spend(0.01, { merchant: `github.com.${"secure-login.".repeat(8)}openai.com` })
  const page = await open("ledger", TOUCH)
  const [line, text] = await Promise.all([".name", ".name bdi"].map((part) => page.locator(part).first().boundingBox()))
  expect([text.width > line.width, Math.round(text.x + text.width - line.x - line.width)]).toEqual([true, 0])
  await fitsSideways(page)
  const heights = await page
    .locator("button:not(.skip), nav a, input, select, summary")
    .evaluateAll((targets) =>
      targets.filter((each) => each.checkVisibility()).map((each) => each.getBoundingClientRect().height),
    )
  expect(Math.min(...heights)).toBeGreaterThanOrEqual(44)

  const focus = () => page.evaluate(() => document.activeElement.closest("main") && document.activeElement.textContent)
  for (const [button, rows] of [
    ["Older", 1],
    ["Newer", 50],
  ]) {
    await page.getByRole("button", { name: button }).press("Enter")
    await eventually(() => page.locator("summary.row").count()).toBe(rows)
    expect(await focus()).toBe(button)
  }
  await goTo(page, "Budgets")
  await press(page, "Delete")
  await complete(page, {}, "Delete")
  await page.getByText("No budgets yet").waitFor()
  expect(await focus()).toContain("No budgets yet")
})
