import { expect, it } from "vitest"
import { complete, eventually, PHONE, press, shows } from "./chromium.ts"
import { host, noteOf, open, refresh } from "./dashboard.ts"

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
  await press(page, "Understood")
  await press(page, "New rule")
  await complete(page, { Name: "big", Category: "saas, infra" }, "Save rule")
  await press(page, "Understood")
  await page.getByLabel("Daily allowance").fill("$40")
  await page.getByLabel("Known merchants").fill("a.example\n\n b.example ")
  await press(page, "Save")
  await press(page, "Understood")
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

it("saves an allowance that is typed while No limit is ticked", async () => {
  await host.owner("PUT", "/policy", { unattended_daily_limit: null })
  const page = await open("policy", PHONE)
  const allowance = () => eventually(async () => (await host.owner("GET", "/policy")).unattended_daily_limit)
  await page.getByLabel("Daily allowance").fill("$40")
  expect(await page.getByLabel("No limit").isChecked()).toBe(false)
  await press(page, "Save")
  await allowance().toBe(40)
  await page.getByLabel("No limit").check()
  expect(await page.getByLabel("Daily allowance").inputValue()).toBe("")
  await press(page, "Save")
  await allowance().toBe(null)
  await page.getByLabel("No limit").uncheck()
  await press(page, "Save")
  await eventually(() => noteOf(page, "Daily allowance")).toContain("must be US dollars")
})

it("keeps what is typed through a refresh, and shows what someone else changed before saving over it", async () => {
  const page = await open("policy")
  const merchants = page.getByLabel("Known merchants")
  await merchants.fill("mine.example")
  await host.owner("PUT", "/policy", { unattended_daily_limit: 7, known_merchants: ["theirs.example"] })
  await refresh(page)
  await shows(page.getByRole("main"), "“Daily allowance” is now 7. “Known merchants” gained theirs.example.")
  expect(await merchants.inputValue()).toBe("mine.example")
  await press(page, "Save")
  await shows(page.getByRole("alert"), "Not saved")
  expect((await host.owner("GET", "/policy")).known_merchants).toEqual(["theirs.example"])
  await press(page, "Save")
  await page.getByText("Policy saved.").waitFor()
  expect(await host.owner("GET", "/policy")).toMatchObject({
    unattended_daily_limit: 7,
    known_merchants: ["mine.example"],
  })
})

it("keeps a half-edited rule that someone else changes, and does not save over theirs", async () => {
  const rule = { name: "big", effect: "ask_human", amount_over: 5 }
  await host.owner("PUT", "/policy", { rules: [rule] })
  const page = await open("policy")
  await press(page, "Edit")
  await page.getByLabel("Category").fill("saas")
  await host.owner("PUT", "/policy", { rules: [{ ...rule, effect: "block" }] })
  await refresh(page)
  await shows(page.getByRole("dialog"), "Someone has changed or deleted this rule")
  await press(page, "Save rule")
  await shows(page.getByRole("alert"), "Not saved")
  expect(await page.getByLabel("Category").inputValue()).toBe("saas")
  expect((await host.owner("GET", "/policy")).rules).toEqual([{ ...rule, effect: "block" }])
})

it("refuses JSON that would lose something, and gives the line", async () => {
  const before = await host.owner("GET", "/policy")
  const page = await open("policy")
  await press(page, "Edit as JSON")
  const save = async (text) => {
    await page.getByLabel("Document").fill(text)
    await page.getByRole("button", { name: "Replace policy" }).press("Enter")
  }
  for (const [text, message] of [
    ['{\n"rules": [],\n"version": 1,\n"rules": []\n}', "Line 4: “rules” is given twice."],
    ['{"rules": [{"name": "a", "effect": "block",\n"\\u0065ffect": "approve"}]}', "Line 2: “effect” is given twice."],
    ['{\n"rules": [],\n\n}', "Line 2: nothing follows this comma."],
    ['{\n\n"known_merchants": ["a.example",\n]}', "Line 3: nothing follows this comma."],
    ['\n\n{"rules": []\n"version": 1}', "Line 4: comma expected."],
    ['{\n// Why\n"rules": []}', "Line 2: invalid comment token."],
    ["", "Line 1: value expected."],
  ]) {
    await save(text)
    await eventually(() => noteOf(page, "Document")).toBe(message)
  }
  expect(await host.owner("GET", "/policy")).toEqual(before)
  const rules = ["a", "b"].map((name) => ({ name, effect: "block", category: name }))
  await save(`\uFEFF${JSON.stringify({ rules })}\r\n`)
  await eventually(async () => (await host.owner("GET", "/policy")).rules).toEqual(rules)
})

it("shows, and keeps through an edit, the conditions that the form has no field for", async () => {
  const rule = { name: "web", effect: "approve", tag: "team=web", except: { user: "intern", category: "saas" } }
  await host.owner("PUT", "/policy", { rules: [rule] })
  const page = await open("policy")
  await shows(page.getByRole("listitem"), "tag team=web · except category saas and user intern")
  await press(page, "Edit")
  await complete(page, { "Amount up to": "5" }, "Save rule")
  expect((await host.owner("GET", "/policy")).rules).toEqual([{ ...rule, amount_up_to: 5 }])
})
