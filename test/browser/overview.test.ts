import { expect, it } from "vitest"
import { complete, eventually, goTo, press, shows } from "./chromium.ts"
import { host, noteOf, open } from "./dashboard.ts"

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

it("keeps its period through a reload", async () => {
  const page = await open("overview")
  await page.getByLabel("Period").selectOption("7")
  await page.reload()
  await shows(page.getByRole("region", { name: "Spent" }), "in 7 days")
})
