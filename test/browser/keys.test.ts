import { expect, it } from "vitest"
import { complete, eventually, goTo, press, shows } from "./chromium.ts"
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

const secretOf = async (page) => {
  const secret = await page.getByRole("dialog").locator("pre").first().textContent()
  await press(page, "I have saved it")
  return secret
}

const statusWith = async (key) => (await host.call("GET", "/v1/admin/session", { key })).status

it("makes an approver with a scope, a ceiling, an email and an expiry, shows its last use, and edits only what changes", async () => {
  const page = await open("keys", { timezoneId: "America/Los_Angeles" })
  await press(page, "New key")
  const person = { Scope: "team=ml", Ceiling: "$1,000", Email: "Lee@Example.com", "Expires on": "2099-03-01" }
  await complete(page, { Name: "Lee", Role: { label: "Approver" }, ...person }, "Create key")
  const key = await secretOf(page)
  const row = page.getByRole("listitem").filter({ hasText: "Lee" })
  await shows(row, "lee@example.com · scope: team=ml · decides up to $1,000.00")
  await eventually(() => row.textContent()).toMatch(/expires Mar 1, 2099, 12:00.AM · no use on record/)
  const { key_id: id } = (await host.call("GET", "/v1/admin/session", { key })).body
  await eventually(async () => (await host.owner("GET", `/keys/${id}`)).last_used_at).not.toBeNull()
  await refresh(page)
  await shows(row, "last used")

  const expires_at = "2099-03-01T20:30:00.000Z"
  await host.owner("PATCH", `/keys/${id}`, { expires_at })
  await press(row, "Edit")
  await complete(page, { Ceiling: "50", Email: "" }, "Save")
  expect(await host.owner("GET", `/keys/${id}`)).toMatchObject({
    max_amount: 50,
    email: null,
    tags: { team: "ml" },
    expires_at,
  })
})

it("rotates a key, with a grace for its old secret", async () => {
  const old = await host.owner("POST", "/keys", { label: "Bo", role: "viewer" })
  const page = await open("keys")
  const row = page.getByRole("listitem").filter({ hasText: "Bo" }).filter({ hasText: "viewer" })
  await press(row, "Rotate")
  await complete(page, { "The old secret stops working": { label: "In a day" } }, "Rotate key")
  expect([await statusWith(await secretOf(page)), await statusWith(old.key)]).toEqual([200, 200])
  await shows(row, "old secret works until")
  const { old_secret_expires_at: end } = await host.owner("GET", `/keys/${old.id}`)
  expect(Math.round((Date.parse(end) - Date.now()) / 3_600_000)).toBe(24)
})

it.each([
  { signIn: "works", button: "Sign out" },
  { signIn: "fails", button: "Sign in" },
])("shows the secret of one's own rotated key, when signing in with it $signIn", async ({ signIn, button }) => {
  const old = await host.owner("POST", "/keys", { label: "Ada", role: "owner" })
  const page = await open("keys", { key: old.key })
  await press(page.getByRole("listitem").filter({ hasText: "Ada" }), "Rotate")
  if (signIn === "fails")
    await page.route("**/session", (route) => (route.request().method() === "POST" ? route.abort() : route.continue()))
  await complete(page, { "The old secret stops working": { label: "At once" } }, "Rotate key")
  expect([await statusWith(await secretOf(page)), await statusWith(old.key)]).toEqual([200, 401])
  await page.getByRole("button", { name: button, exact: true }).waitFor()
  expect(await page.evaluate(() => fetch("/v1/admin/session").then(({ ok }) => ok))).toBe(signIn === "works")
})
