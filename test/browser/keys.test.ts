import { expect, it } from "vitest"
import { complete, goTo, press, shows } from "./chromium.ts"
import { host, open, refresh } from "./dashboard.ts"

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

it("asks before a key that is shown once can be lost", async () => {
  const page = await open("overview")
  await goTo(page, "Keys")
  await press(page, "New key")
  await complete(page, { Name: "scraper" }, "Create key")
  const secret = await page.locator("pre").first().textContent()
  for (let presses = 0; presses < 3; presses++) {
    await page.keyboard.press("Escape")
    await shows(page.getByRole("dialog").getByRole("alert"), "Have you saved the key?")
  }
  await page.goBack()
  await shows(page.getByRole("dialog"), secret)
  page.evaluate(() => location.reload())
  const question = await page.waitForEvent("dialog")
  expect(question.type()).toBe("beforeunload")
  await question.dismiss()
  await press(page, "I have saved it")
  await page.getByRole("dialog").waitFor({ state: "detached" })
})

it("gives the way back before the last owner key is revoked, and after", async () => {
  const { key } = await host.owner("POST", "/keys", { label: "Ada", role: "owner" })
  const other = await host.owner("POST", "/keys", { label: "Bo", role: "owner" })
  const page = await open("keys", { key })
  await press(page.getByRole("listitem").filter({ hasText: "Ada" }), "Revoke")
  await shows(page.getByRole("dialog"), "will need another owner key")
  await host.owner("DELETE", `/keys/${other.id}`)
  await refresh(page)
  await shows(page.getByRole("dialog"), "This is the last owner key")
  await shows(page.getByRole("dialog"), "spendgate keys create --role owner")
  await press(page, "Revoke for good")
  await page.getByText("No owner key?").click()
  await page.getByText("spendgate keys create --role owner").waitFor()
})
