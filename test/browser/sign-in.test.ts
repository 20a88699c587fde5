import { expect, it } from "vitest"
import { eventually, newPage, press, shows } from "./chromium.ts"
import { browser, host, noteOf } from "./dashboard.ts"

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
