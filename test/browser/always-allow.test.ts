import { expect, it } from "vitest"
import { complete, press, shows } from "./chromium.ts"
import { host, open, TOOL } from "./dashboard.ts"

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
