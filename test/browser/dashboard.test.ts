import { readFile } from "node:fs/promises"
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest"
import { startNode } from "../support/hosts.ts"
import { mcpOverHttp } from "../support/mcp.ts"
import {
  complete,
  eventually,
  fitsSideways,
  goTo,
  launchChromium,
  newPage,
  openScreen,
  PHONE,
  press,
  shows,
} from "./chromium.ts"

let browser
let host
beforeAll(async () => {
  browser = await launchChromium()
})
afterAll(() => browser.close())
beforeEach(async () => {
  host = await startNode()
})
afterEach(() => host.stop("SIGKILL"))

const open = (screen, options) => openScreen(browser, host, screen, options)
const TOOL = { merchant: "tools.example", category: "saas" }

/** The text that a screen reader gives as the field's description. */
const noteOf = (page, label) =>
  page
    .getByLabel(label, { exact: true })
    .evaluate((field) => document.getElementById(field.getAttribute("aria-describedby")).textContent)

it("signs in once by the printed link, and out by the button or when the key is revoked", async () => {
  const [link] = await host.printed(/http\S+sign-in\S+/)
  const page = await newPage(browser)
  await page.goto(link)
  await page.getByText("Three steps to the first spend").waitFor()
  expect(page.url()).toBe(`${host.url}/app/#/`)
  await press(page, "Sign out")
  await page.getByLabel("Owner key").waitFor()
  await page.goto(link)
  await shows(page.getByRole("alert"), "has been used")

  const { id, key } = await host.owner("POST", "/keys", { label: "Ada", role: "owner" })
  await page.goto(`${host.url}/app/#/budgets`)
  await page.getByLabel("Owner key").fill("wrong")
  await page.keyboard.press("Enter")
  await eventually(() => noteOf(page, "Owner key")).toContain("not on record")
  await page.getByLabel("Owner key").fill(key)
  await page.keyboard.press("Enter")
  await page.getByText("No budgets yet").waitFor()
  await host.owner("DELETE", `/keys/${id}`)
  await page.evaluate(() => location.assign("#/inbox"))
  await page.getByLabel("Owner key").waitFor()
})

describe("the inbox", () => {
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

  it("does not let a double tap approve the next request", async () => {
    const agent = await host.agent()
    for (const amount of [11, 12]) await agent.spend(amount, TOOL)
    const page = await open("inbox")
    await page.getByRole("button", { name: "Approve $12.00" }).waitFor()
    await page.clock.install()
    await page.clock.pauseAt(Date.now() + 60_000)
    await press(page, "Approve $11.00")
    await eventually(() => page.getByRole("article").count()).toBe(1)
    expect(await page.getByRole("button", { name: "Approve $12.00" }).isDisabled()).toBe(true)
    await page.clock.resume()
    await press(page, "Approve $12.00")
    await page.getByText("Nothing is waiting for you").waitFor()
  })
})

describe("always allow", () => {
  it("approves the request at hand and later ones, up to the amount", async () => {
    const agent = await host.agent()
    await agent.spend(10, TOOL)
    const page = await open("inbox")
    await press(page, /Always allow/)
    await press(page, "Save and approve $10.00")
    await page.getByText("Nothing is waiting for you").waitFor()
    expect((await agent.spend(10, TOOL)).reason_codes).toEqual(["human_approved"])
    expect((await agent.spend(9, TOOL)).reason_codes).toEqual(["rule_approve"])
    expect((await agent.spend(11, TOOL)).reason_codes).toEqual(["needs_review"])
  })

  it("is offered on a block only where a rule helps, and names the allowance", async () => {
    const [agent, other, poor] = [await host.agent(), await host.agent(), await host.agent({ limit: 1 })]
    await agent.spend(40, TOOL)
    await poor.spend(5)
    const page = await open("journal")
    const overBudget = page.locator("details", { hasText: "$5.00 at openai.com" })
    await overBudget.locator("summary").click()
    await overBudget.getByRole("link", { name: /No rule lifts a budget/ }).waitFor()
    expect(await overBudget.getByRole("button").count()).toBe(0)

    await page.getByText("$40.00 at tools.example").click()
    await press(page, /Always allow/)
    await shows(page.getByRole("dialog"), "$40.00 does not fit the key's daily allowance of $25.00")
    await complete(page, { "Skip the daily allowance": true, "Only for the key": true }, "Save rule")
    expect([(await agent.spend(40, TOOL)).verdict, (await other.spend(40, TOOL)).verdict]).toEqual(["approve", "block"])
  })
})

it("warns while spending has no ceiling, states it once it has one, and freezes", async () => {
  const agent = await host.agent()
  const page = await open("overview")
  const exposure = page.getByRole("region", { name: "Without you" })
  await shows(exposure, 'the rule "model calls" skips the allowance')
  await page.getByRole("link", { name: "Set one" }).click()
  await press(page, "New budget")
  await page.getByLabel("Limit", { exact: true }).fill("1,5")
  await page.keyboard.press("Enter")
  await eventually(() => noteOf(page, "Limit")).toContain("must be US dollars")
  await complete(page, { Limit: "$1,200", Resets: { label: "Never" } }, "Create budget")
  await press(page, "Edit")
  await complete(page, { Limit: "80", "Over the limit": { label: "Ask me" } }, "Save")
  expect((await host.owner("GET", "/budgets")).data).toMatchObject([
    { entity_type: "org", limit: 80, policy: "soft_block", reset_interval: null },
  ])

  await goTo(page, "Overview")
  await shows(exposure, "At most $80.00 by this time tomorrow")
  expect(await page.getByText("Model calls have no budget").count()).toBe(0)
  await press(page, "Freeze")
  await complete(page, {}, "Freeze everything")
  await shows(exposure, "At most $0.00")
  expect((await agent.spend(0.5)).reason_codes).toEqual(["frozen"])
  await press(page, "Unfreeze")
  await complete(page, {}, "Unfreeze")
  expect((await agent.spend(0.5)).verdict).toBe("approve")

  await goTo(page, "Budgets")
  await press(page, "Delete")
  await complete(page, {}, "Delete")
  await page.getByText("No budgets yet").waitFor()
})

it("shows a new key once with settings that work, then freezes and revokes it", async () => {
  const page = await open("keys")
  await press(page, "New key")
  await complete(page, { Name: "scraper", Tags: "team = data, env=prod" }, "Create key")
  const { url, headers } = JSON.parse(await page.locator("pre").last().textContent()).mcpServers.spendgate
  const key = headers.Authorization.replace("Bearer ", "")
  expect(url).toBe(`${host.url}/mcp`)
  await press(page, "I have saved it")
  const row = page.getByRole("listitem").filter({ hasText: "scraper" })
  await shows(row, "team=data, env=prod")
  expect(await page.content()).not.toContain(key)
  const spend = () => host.call("POST", "/v1/spends", { key, body: { amount: 0.5 } })
  expect((await spend()).body.verdict).toBe("approve")
  await press(row, "Freeze")
  await shows(row, "frozen")
  expect((await spend()).body.verdict).toBe("block")
  await press(row, "Revoke")
  await complete(page, {}, "Revoke for good")
  expect((await spend()).status).toBe(401)
})

it("edits the policy without losing what it does not show, or another owner's change", async () => {
  const prices = { local: { input: 1, output: 2 } }
  const odd = { name: "odd", effect: "block", merchant: "Acme, Inc", source: ["api", "x402"] }
  await host.owner("PUT", "/policy", { prices, rules: [odd] })
  const page = await open("policy")
  await press(page, "Edit")
  const added = { name: "added", effect: "block", category: "gift_card" }
  await host.owner("POST", "/policy/rules", added)
  await page.getByLabel("Amount over").fill("lots")
  await page.keyboard.press("Enter")
  await eventually(() => noteOf(page, "Amount over")).toContain("must be US dollars")
  await complete(page, { "Amount over": "5" }, "Save rule")
  await press(page, "New rule")
  await complete(page, { Name: "big", Category: "saas, infra" }, "Save rule")
  await page.getByLabel("Daily allowance").fill("$40")
  await page.getByLabel("Known merchants").fill("a.example\n\n b.example ")
  await press(page, "Save")
  await page.getByText("Policy saved.").waitFor()
  const policy = await host.owner("GET", "/policy")
  expect(policy).toMatchObject({ prices, unattended_daily_limit: 40, known_merchants: ["a.example", "b.example"] })
  expect(policy.rules).toEqual([
    { ...odd, amount_over: 5 },
    added,
    { name: "big", effect: "ask_human", category: ["saas", "infra"] },
  ])

  await page.reload()
  await page.getByLabel("Known merchants").waitFor()
  await press(page, "Edit as JSON")
  await page.getByLabel("Document").fill('{"rulez": []}')
  await press(page, "Replace policy")
  await eventually(() => noteOf(page, "Document")).toContain("rulez: is not a known field")
  await host.owner("PUT", "/policy", { rules: [] })
  await page.getByLabel("Document").fill("{}")
  await press(page, "Replace policy")
  await eventually(() => noteOf(page, "Document")).toContain("has been changed since")
  expect((await host.owner("GET", "/policy")).rules).toEqual([])
})

it("pages, filters, corrects and exports the ledger", async () => {
  const agent = await host.agent()
  await agent.spend(0.75, { merchant: "github.com", purpose: "Café minutes" })
  await Promise.all(Array.from({ length: 51 }, () => agent.spend(0.01)))
  const page = await open("ledger")
  const rows = () => eventually(() => page.locator("summary").count())
  await rows().toBe(50)
  await press(page, "Older")
  await rows().toBe(2)
  await page.getByLabel("To", { exact: true }).fill("2001-01-01")
  await page.getByText("No spend matches").waitFor()
  await press(page, "Clear filters")
  await page.getByLabel("Merchant").fill("GitHub.com")
  await page.keyboard.press("Enter")
  await rows().toBe(1)
  await page.locator("summary").click()
  await press(page, /Correct/)
  await complete(page, { "What was really paid": "0.6", Reason: "Invoice" }, "Correct")
  await shows(page.locator("summary"), "$0.60")

  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export CSV")])
  expect((await readFile(await download.path(), "utf8")).split("\r\n")).toEqual([
    expect.stringMatching(/^\uFEFFid,/),
    expect.stringMatching(/,settled,0\.6,.*,Café minutes,/),
    "",
  ])
  await host.stop("SIGKILL")
  await press(page, "Export CSV")
  await page.getByText("Nothing was exported. SpendGate cannot be reached.").waitFor()
})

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
    for (const name of names) await shows(main, mark(name))
    await main.locator("details").evaluateAll((all) => all.map((details) => details.toggleAttribute("open", true)))
    expect(await main.locator("img").count()).toBe(0)
    expect(await main.textContent()).not.toContain("\u202E")
    await fitsSideways(page)
  }
})
