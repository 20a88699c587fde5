import { expect, it } from "vitest"
import { complete, press, shows } from "./chromium.ts"
import { host, loseReply, open } from "./dashboard.ts"

/** `rival` runs after the page has read the record, and just before its write arrives. */
const beforeWrite = (page, url, rival) => {
  let done = false
  return page.route(url, async (route) => {
    if (route.request().method() !== "GET" && !done) {
      done = true
      await rival()
    }
    await route.continue()
  })
}

it("shows another owner's change to a budget, however late, and then keeps both", async () => {
  const { id } = await host.owner("POST", "/budgets", { entity_type: "org", limit: 100, policy: "warn" })
  const page = await open("budgets")
  await press(page, "Edit")
  await beforeWrite(page, `**/budgets/${id}`, () => host.owner("PATCH", `/budgets/${id}`, { policy: "strict_block" }))
  await page.getByLabel("Limit", { exact: true }).fill("200")
  await press(page, "Save")
  await shows(page.getByRole("alert"), "“Over the limit” is now Block.")
  expect((await host.owner("GET", `/budgets/${id}`)).limit).toBe(100)
  await complete(page, {}, "Save")
  expect(await host.owner("GET", `/budgets/${id}`)).toMatchObject({ limit: 200, policy: "strict_block" })
})

it("keeps a block rule that is added while another rule is being saved", async () => {
  const [mine, theirs] = [
    { name: "big", effect: "ask_human", amount_over: 5 },
    { name: "cards", effect: "block", category: "gift_card" },
  ]
  const { rules } = await host.owner("GET", "/policy")
  await host.owner("PUT", "/policy", { rules: [mine, ...rules] })
  const page = await open("policy")
  await press(page.getByRole("listitem").first(), "Edit")
  await beforeWrite(page, "**/admin/policy", () => host.owner("POST", "/policy/rules", theirs))
  await complete(page, { "Amount over": "4" }, "Save rule")
  expect((await host.owner("GET", "/policy")).rules).toEqual([{ ...mine, amount_over: 4 }, ...rules, theirs])
})

it("does not rename a key over another owner's name for it", async () => {
  const { id } = await host.agent({ label: "scraper" })
  const page = await open("keys")
  await press(page.getByRole("listitem").filter({ hasText: "scraper" }), "Edit")
  await beforeWrite(page, `**/keys/${id}`, () => host.owner("PATCH", `/keys/${id}`, { label: "theirs" }))
  await page.getByLabel("Name", { exact: true }).fill("mine")
  await press(page, "Save")
  await shows(page.getByRole("alert"), "“Name” is now theirs.")
  expect((await host.owner("GET", `/keys/${id}`)).label).toBe("theirs")
})

it("does not look saved when the budget has been deleted", async () => {
  const { id } = await host.owner("POST", "/budgets", { entity_type: "org", limit: 100 })
  const page = await open("budgets")
  await press(page, "Edit")
  await beforeWrite(page, `**/budgets/${id}`, () => host.owner("DELETE", `/budgets/${id}`))
  await page.getByLabel("Limit", { exact: true }).fill("200")
  await press(page, "Save")
  await shows(page.getByRole("dialog"), "Someone has deleted this budget.")
  await page.getByRole("dialog").getByRole("alert").waitFor()
  expect(await page.getByLabel("Limit", { exact: true }).inputValue()).toBe("200")
})

it("makes one budget when a reply is lost and the form is sent again", async () => {
  const page = await open("budgets")
  await press(page, "New budget")
  await page.getByLabel("Limit", { exact: true }).fill("200")
  await loseReply(page, /\/budgets$/)
  await press(page, "Create budget")
  await shows(page.getByRole("alert"), "cannot be reached")
  await complete(page, {}, "Create budget")
  expect((await host.owner("GET", "/budgets")).data).toHaveLength(1)
})

it("makes one key when a reply is lost, and says that its secret is gone", async () => {
  const page = await open("keys")
  await press(page, "New key")
  await page.getByLabel("Name", { exact: true }).fill("scraper")
  await loseReply(page, /\/keys$/)
  await press(page, "Create key")
  await shows(page.getByRole("alert"), "cannot be reached")
  await press(page, "Create key")
  await shows(page.getByRole("dialog"), "Rotate it")
  expect((await host.owner("GET", "/keys")).data.filter(({ label }) => label === "scraper")).toHaveLength(1)
})
