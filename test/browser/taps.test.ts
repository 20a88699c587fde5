import { expect, it } from "vitest"
import { complete, eventually, PHONE, press, shows } from "./chromium.ts"
import { host, open, refresh, TOOL } from "./dashboard.ts"

const TOUCH = { ...PHONE, hasTouch: true, isMobile: true }

const statuses = async () =>
  Object.fromEntries((await host.owner("GET", "/actions")).data.map(({ amount, status }) => [amount, status]))

const pendingExcept = (others = {}) => ({
  6: "pending",
  7: "pending",
  8: "pending",
  9: "pending",
  10: "pending",
  ...others,
})

/** Five cards alike in size, so that any shift puts one's button exactly where another's was. */
const longInbox = async () => {
  const agent = await host.agent()
  const ids = {}
  for (const amount of [6, 7, 8, 9, 10]) ids[amount] = (await agent.spend(amount, TOOL)).action_id
  const page = await open("inbox", TOUCH)
  await page.getByRole("article").first().waitFor()
  return { ids, page }
}

const button = (scope, name) => scope.getByRole("button", { name, exact: true })

const centreOf = async (locator) => {
  const { x, y, width, height } = await locator.boundingBox()
  return [x + width / 2, y + height / 2]
}

/** Scrolls to a button, waits until it takes taps, and stops the page's clock: what follows happens in an instant. */
const aim = async (page, locator) => {
  await locator.evaluate((element) => element.scrollIntoView({ block: "center" }))
  await locator.tap({ trial: true })
  await page.clock.install()
  await page.clock.pauseAt(Date.now() + 60_000)
  return centreOf(locator)
}

/** The writes that the page sends from now on. */
const watchWrites = (page) => {
  const writes = []
  page.on("request", (request) => request.method() !== "GET" && writes.push(new URL(request.url()).pathname))
  return () => page.evaluate(() => fetch("/health")).then(() => writes)
}

it("keeps every card in its place when the one aimed at is answered elsewhere", async () => {
  const { ids, page } = await longInbox()
  const spot = await aim(page, button(page, "Approve $8.00"))
  expect(await page.evaluate(() => scrollY)).toBeGreaterThan(720)
  const neighbours = () => Promise.all(["$7.00", "$9.00"].map((each) => centreOf(button(page, `Approve ${each}`))))
  const before = await neighbours()
  const writes = watchWrites(page)
  await host.owner("POST", `/actions/${ids[8]}/reject`)
  await refresh(page)
  await page.getByText("Already answered").waitFor()
  expect(await neighbours()).toEqual(before)
  await page.touchscreen.tap(...spot)
  expect(await writes()).toEqual([])
  expect(await statuses()).toEqual(pendingExcept({ 8: "rejected" }))
})

it("takes a double tap on Approve as one approval, and says so", async () => {
  const { ids, page } = await longInbox()
  const spot = await aim(page, button(page, "Approve $8.00"))
  const writes = watchWrites(page)
  await page.touchscreen.tap(...spot)
  await page.touchscreen.tap(...spot)
  await page.getByText("Approved $8.00 at tools.example.").waitFor()
  await page.getByRole("region", { name: "Earlier requests" }).waitFor()
  await page.touchscreen.tap(...spot)
  expect(await writes()).toEqual([`/v1/admin/actions/${ids[8]}/approve`])
  await shows(page.getByRole("article").nth(2).getByRole("status"), "Approved")
  expect(await statuses()).toEqual(pendingExcept({ 8: "approved" }))
})

it.each([
  { from: "below", answered: 8 },
  { from: "above", answered: 10 },
])("takes no tap on a button that has just slid in from $from, and takes one a moment later", async ({ answered }) => {
  const { ids, page } = await longInbox()
  await host.owner("POST", `/actions/${ids[answered]}/reject`)
  await refresh(page)
  await page.getByRole("region", { name: "Earlier requests" }).waitFor()
  // As in Safari. Chromium's anchoring may keep the next card still, which would leave nothing to test.
  await page.evaluate(() => document.documentElement.style.setProperty("overflow-anchor", "none"))
  const clear = await aim(page, button(page, "Clear answered"))
  const before = await centreOf(button(page, "Approve $9.00"))
  const writes = watchWrites(page)
  await page.touchscreen.tap(...clear)
  await eventually(() => page.getByRole("article").count()).toBe(4)
  const spot = await centreOf(button(page, "Approve $9.00"))
  expect(Math.abs(spot[1] - before[1])).toBeGreaterThan(300)
  await page.touchscreen.tap(...spot)
  expect(await writes()).toEqual([])
  await page.clock.runFor(1000)
  await page.touchscreen.tap(...spot)
  await page.getByText("Approved $9.00 at").waitFor()
})

it("lets no tap fall through a dialog that has just closed, or land on one that has just opened", async () => {
  const { page } = await longInbox()
  const approve = await aim(page, button(page, "Approve $8.00"))
  const writes = watchWrites(page)
  await button(page.getByRole("article").nth(2), "Reject").tap()
  const dialog = page.getByRole("dialog")
  await page.touchscreen.tap(...(await centreOf(button(dialog, "Reject"))))
  await page.clock.runFor(1000)
  await button(dialog, "Cancel").tap()
  await dialog.waitFor({ state: "detached" })
  expect(await centreOf(button(page, "Approve $8.00"))).toEqual(approve)
  await page.touchscreen.tap(...approve)
  expect(await writes()).toEqual([])
})

it("leaves a key frozen after a double tap on Freeze", async () => {
  const agents = []
  for (let made = 0; made < 12; made++) agents.push(await host.agent({ label: `agent ${made}` }))
  const page = await open("keys", TOUCH)
  const row = page.getByRole("listitem").filter({ hasText: "agent 3" })
  const spot = await aim(page, button(row, "Freeze"))
  expect(await page.evaluate(() => scrollY)).toBeGreaterThan(0)
  const writes = watchWrites(page)
  await page.touchscreen.tap(...spot)
  await button(row, "Unfreeze").waitFor()
  await page.touchscreen.tap(...spot)
  expect(await writes()).toHaveLength(1)
  expect(await page.getByRole("dialog").count()).toBe(0)
  expect((await agents[3].spend(0.5)).reason_codes).toEqual(["frozen"])

  await page.clock.resume()
  await press(row, "Unfreeze")
  await complete(page, {}, "Unfreeze")
  expect((await agents[3].spend(0.5)).verdict).toBe("approve")
})

it("keeps an open Freeze dialog's meaning when someone else freezes first", async () => {
  const page = await open("overview", TOUCH)
  await press(page, "Freeze")
  await host.owner("PUT", "/freeze", { frozen: true })
  await refresh(page)
  await page.getByText("All spending is frozen.").waitFor()
  await complete(page, {}, "Freeze everything")
  expect(await host.owner("GET", "/freeze")).toEqual({ frozen: true })
})
