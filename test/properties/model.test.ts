import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { approveAction } from "../../core/approvals/decide.ts"
import { updateBudget } from "../../core/budgets/manage.ts"
import { closeSpend } from "../../core/gate/close.ts"
import { allBudgets } from "../../core/reports/agent-ports.ts"
import { backtest } from "../../hosts/memory/backtest.ts"
import { Records } from "../../ports/records.ts"
import { seeded } from "../support/arbitraries.ts"
import { OWNER, openWorld, STORES } from "../support/stores.ts"

const HOUR = 3_600_000
const LENGTH = { hourly: HOUR, daily: 24 * HOUR }
const ALLOWANCE = 20

/** The ledger as a list of spends, recounted for every question. Whole dollars, and two keys, 0 and 1. */
class Model {
  spends = []
  budgets = []
  actions = []

  constructor(public now) {}

  inPeriod(spend, interval) {
    return Math.floor(spend.at / LENGTH[interval]) === Math.floor(this.now / LENGTH[interval])
  }

  used(budget, key, status) {
    return this.spends
      .filter((spend, index) => (budget.interval ? this.inPeriod(spend, budget.interval) : index >= budget.firstSpend))
      .filter(
        (spend) => (budget.type === "org" || spend.key === key) && (status === undefined || spend.status === status),
      )
      .reduce((sum, { amount }) => sum + amount, 0)
  }

  hold(key, amount) {
    const over = (policy) =>
      this.budgets.some(
        (budget) => budget.policy === policy && amount > Math.max(0, budget.limit - this.used(budget, key)),
      )
    const drawn = this.spends
      .filter((spend) => spend.key === key && this.inPeriod(spend, "daily"))
      .reduce((sum, spend) => sum + (spend.drawn ?? 0), 0)
    const action = this.actions.find(
      (each) => each.key === key && each.amount === amount && each.status !== "used" && this.now < each.until,
    )
    if (over("strict_block")) return "block"
    if (action?.status === "pending") return "ask_human"
    if (action === undefined && (over("soft_block") || amount > Math.max(0, ALLOWANCE - drawn))) {
      this.actions.push({ key, amount, status: "pending", until: this.now + HOUR })
      return "ask_human"
    }
    if (action) action.status = "used"
    this.spends.push({ key, amount, at: this.now, status: "held", drawn: action ? null : amount })
    return "approve"
  }

  close(spend, status, amount) {
    if (spend.status !== "held") return spend.status === status && spend.amount === amount ? "ok" : "spend_closed"
    Object.assign(spend, { status, amount, drawn: spend.drawn === null ? null : Math.max(spend.drawn, amount) })
    return "ok"
  }

  approve(action) {
    if (action.status !== "pending" || this.now >= action.until) return false
    Object.assign(action, { status: "approved", until: this.now + HOUR })
    return true
  }
}

const recent = (list, back) => list.at(-1 - (back % list.length))

const STEPS = {
  hold: async ({ model, world, keys }, { key, amount }) => {
    const decision = await world.spend(keys[key], amount, { category: "status_check" })
    expect(decision.verdict).toBe(model.hold(key, amount))
    if (decision.verdict === "approve") model.spends.at(-1).id = decision.spendId
    if (decision.verdict === "ask_human") model.actions.at(-1).id ??= decision.actionId
  },
  close: async ({ model, world, keys }, { back, status, amount }) => {
    const spend = recent(model.spends, back)
    if (spend === undefined) return
    const outcome = await world.run(closeSpend(keys[spend.key], spend.id, { status, amountMicros: amount * 1e6 })).then(
      () => "ok",
      ({ code }) => code,
    )
    expect(outcome).toBe(model.close(spend, status, status === "released" ? 0 : amount))
  },
  approve: async ({ model, world }, { back }) => {
    const action = recent(model.actions, back)
    if (action)
      expect(
        await world.run(approveAction(OWNER, action.id)).then(
          () => true,
          () => false,
        ),
      ).toBe(model.approve(action))
  },
  advance: ({ model, world }, { minutes }) => {
    world.advance(minutes * 60_000)
    model.now = world.time.nowMs
  },
  addBudget: async ({ model, world }, { type, interval, policy, limit }) => {
    const { id } = await world.budget({ entity_type: type, reset_interval: interval, policy, limit })
    model.budgets.push({ id, type, interval, policy, limit, firstSpend: model.spends.length })
  },
  editBudget: async ({ model, world }, { back, policy, limit }) => {
    const budget = recent(model.budgets, back)
    if (budget)
      await world.run(updateBudget(OWNER, Object.assign(budget, { policy, limit }).id, { policy, limit: limit * 1e6 }))
  },
}

const step = fc.record({
  name: fc.constantFrom(
    "hold",
    "hold",
    "hold",
    "hold",
    "hold",
    "close",
    "close",
    "approve",
    "approve",
    "advance",
    "addBudget",
    "editBudget",
  ),
  key: fc.constantFrom(0, 0, 1),
  amount: fc.constantFrom(0, 3, 8, 8, 8),
  back: fc.constantFrom(0, 0, 1, 2),
  status: fc.constantFrom("settled", "released"),
  minutes: fc.constantFrom(1, 35, 35, 800),
  type: fc.constantFrom("org", "api_key"),
  interval: fc.constantFrom(null, "hourly", "daily"),
  policy: fc.constantFrom("strict_block", "soft_block", "warn"),
  limit: fc.constantFrom(0, 8, 19, 40),
})

describe.each(STORES)("$name", (store) => {
  it(
    "agrees with a reference model on any sequence of commands, and its journal replays to the same verdicts",
    () =>
      fc.assert(
        fc.asyncProperty(fc.array(step, { minLength: 25, maxLength: 40 }), async (steps) => {
          const world = await openWorld(store)
          await world.policy({ unattended_daily_limit: ALLOWANCE })
          const model = new Model(world.time.nowMs)
          const context = { model, world, keys: [await world.agent(), await world.agent()] }
          for (const each of steps) {
            STEPS.advance(context, { minutes: 0.001 })
            await STEPS[each.name](context, each)
          }
          for (const { budget, counter } of await world.run(allBudgets)) {
            const modelled = model.budgets.find(({ id }) => id === budget.id)
            const key = context.keys.findIndex(({ id }) => counter.label.endsWith(id))
            expect((counter.spentMicros + counter.heldMicros) / 1e6).toBe(
              Math.max(model.used(modelled, 0), model.used(modelled, 1)),
            )
            expect(counter.heldMicros / 1e6).toBe(model.used(modelled, key, "held"))
          }
          const journal = await world.port(Records, (records) => records.journalAfter(0, 1000))
          const totals = await backtest(journal, {}, (difference) => expect.fail(JSON.stringify(difference)))
          expect(totals.decisions).toBe(steps.filter(({ name }) => name === "hold").length)
        }),
        seeded({ memory: 200, SQLite: 30, D1: 12 }[store.name]),
      ),
    180_000,
  )
})
