import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { describe, expect, it } from "vitest"
import { d1Driver } from "../../adapters/outbound/storage/sql/d1.ts"
import { createKey, updateKey } from "../../core/access/keys.ts"
import { getAction } from "../../core/approvals/action.ts"
import { authorize } from "../../core/gate/authorize.ts"
import { closeSpend } from "../../core/gate/close.ts"
import { reportCosts } from "../../core/gate/costs.ts"
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../core/ledger/time.ts"
import { resetClock } from "../../core/policy/clock.ts"
import { backtest } from "../../hosts/memory/backtest.ts"
import { Records } from "../../ports/records.ts"
import { costOf, OWNER, openWorld, requestOf, STORES } from "../support/stores.ts"

const times = (length, make) => Array.from({ length }, (_, index) => make(index))

describe.each(STORES)("on $name", (store) => {
  const open = async () => {
    const world = await openWorld(store)
    const [key, other] = [await world.agent(), await world.agent()]
    return { ...world, key, other, journal: () => world.port(Records, (records) => records.journalAfter(0, 1000)) }
  }

  it("a frozen key that reports absurd costs stops only itself", async () => {
    const { key, other, run, spend } = await open()
    await run(updateKey(OWNER, key.id, { frozen: true }))
    const report = () =>
      run(
        reportCosts(
          key,
          times(100, () => costOf(1_000_000)),
        ),
      )
    await report()
    await expect(report()).rejects.toMatchObject({ code: "limit_exceeded" })
    expect((await spend(other, 1)).verdict).toBe("approve")
    expect(await run(reportCosts(other, [costOf(1)]))).toHaveLength(1)
  })

  it.each([true, false])(
    "identical blocked retries stop filling the journal, with one notice; frozen: %s",
    async (frozen) => {
      const { key, run, spend, budget, journal, notices, advance } = await open()
      await budget({ entity_type: "org", limit: 0 })
      if (frozen) await run(updateKey(OWNER, key.id, { frozen }))
      const recorded = async () => (await journal()).filter(({ event }) => event.type === "spend.decided").length
      for (let n = 0; n < 14; n++) expect((await spend(key, 1, { idempotency_key: `try ${n}` })).verdict).toBe("block")
      expect(await recorded()).toBe(10)
      await spend(key, 2)
      advance(2 * HOUR_MS)
      await spend(key, 1)
      expect(await recorded()).toBe(12)
      expect((await notices()).filter(({ type }) => type === "spend.repeated")).toMatchObject([{ key: { id: key.id } }])
    },
  )

  it("keys and budgets made 20 at a time all succeed, and so do the spends beside them", async () => {
    const { key, run, spend, budget } = await open()
    const made = await Promise.all([
      ...times(20, (n) => run(createKey(OWNER, { label: `key ${n}` })).then(() => "made")),
      ...times(6, (n) => budget({ entity_type: "customer", entity_id: `c${n}`, limit: 1 }).then(() => "made")),
      ...times(5, () => spend(key, 0.01).then(({ verdict }) => verdict)),
    ])
    expect(made).toEqual([...times(26, () => "made"), ...times(5, () => "approve")])
  })

  it("a write a year ahead is logged and notified, and resetting the clock frees no money twice", async () => {
    const { key, run, spend, budget, line, advance, notices, journal } = await open()
    const minutely = await budget({ entity_type: "org", limit: 3, reset_interval: "minutely" })
    const monthly = await budget({ entity_type: "org", limit: 100, reset_interval: "monthly" })
    const total = await budget({ entity_type: "org", limit: 100 })
    const left = async () =>
      Promise.all([minutely, monthly, total].map(async (each) => (await line(each)).remainingMicros / 1e6))
    await spend(key, 1)
    advance(365 * DAY_MS)
    const ahead = await spend(key, 2)
    advance(-365 * DAY_MS)

    const logged = []
    const logger = Logger.replace(
      Logger.defaultLogger,
      Logger.make(({ message }) => logged.push(String(message))),
    )
    const logging = (effect) => run(Effect.provide(effect, logger))
    const unknown = requestOf({ amount: 1, merchant: "shop.example", category: "gift_card" })
    const { actionId } = await logging(authorize(key, unknown))
    expect(await logging(resetClock(OWNER))).toMatchObject({ wasAhead: true })
    expect(logged).toEqual([expect.stringContaining("spendgate reset-clock")])
    expect((await notices()).filter(({ type }) => type === "clock.ahead")).toHaveLength(1)

    expect(await left()).toEqual([0, 97, 97])
    expect((await run(getAction(key, actionId))).status).toBe("expired")
    advance(MINUTE_MS)
    expect((await spend(key, 3)).verdict).toBe("approve")
    await run(closeSpend(key, ahead.spendId, { status: "released" }))
    expect((await left())[0]).toBe(0)
    expect(await run(resetClock(OWNER))).toMatchObject({ wasAhead: false })
    await logging(
      Effect.promise(async () =>
        backtest(await journal(), {}, (difference) => expect.fail(JSON.stringify(difference))),
      ),
    )
  })
})

it("tries of a D1 that is away back off", async () => {
  const triesOfOneRead = async () => {
    const tries = []
    const batch = async () => {
      tries.push(performance.now())
      if (tries.length < 3) throw new Error("D1_ERROR: Network connection lost.")
      return [{ results: [{ one: 1 }], meta: {} }]
    }
    const driver = d1Driver({ prepare: () => ({ bind: () => ({}) }), batch })
    await driver.read([{ text: "SELECT 1 AS one", params: [] }])
    return tries[2] - tries[0]
  }
  const spans = await Promise.all(times(30, triesOfOneRead))
  expect(Math.min(...spans)).toBeGreaterThan(70)
})
