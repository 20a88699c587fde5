import { describe, expect, it } from "vitest"
import { revokeKey } from "../../core/access/keys.ts"
import { approveAction, rejectAction } from "../../core/approvals/decide.ts"
import { propose, proposeIncrease } from "../../core/approvals/propose.ts"
import { authorize } from "../../core/gate/authorize.ts"
import { closeMetered, closeSpend, correctSpend } from "../../core/gate/close.ts"
import { reportCosts } from "../../core/gate/costs.ts"
import { bareSpend } from "../../core/gate/request.ts"
import { warnOnce } from "../../core/ledger/transact.ts"
import { Records } from "../../ports/records.ts"
import { openRacingWorld } from "../support/racing-ledger.ts"
import { costOf, OWNER, STORES } from "../support/stores.ts"

const HOUR_MS = 3_600_000

const RULES = [
  { name: "small", effect: "approve", amount_up_to: 10 },
  { name: "large", effect: "ask_human", amount_over: 10 },
]

const MODEL_CALL = { ...bareSpend(2e6), source: "llm", model: "m", merchant: "openai.com", category: "api_call" }

// The ledger's contract shows that a store honours each guard. These show that core sets it.
describe.each(STORES)("between a read and its commit, on $name", (store) => {
  /** It is 12:59, so a minute ends the hour and expires no request. */
  const open = async () => {
    const world = await openRacingWorld(store, { at: "2026-03-04T12:59:00Z" })
    await world.policy({ unattended_daily_limit: null, rules: RULES })
    const [agent, other] = [await world.agent(), await world.agent()]
    const race = async (work, meanwhile) => {
      const { outcome, raced } = await world.race(() => work().catch((error) => error), meanwhile)
      expect(raced).toBe(true)
      return outcome
    }
    /** Time passes, and another key's $3 hold is the first commit after it. */
    const laterBy = (ms) => () => {
      world.advance(ms)
      return world.spend(other, 3)
    }
    const hourly = () => world.budget({ entity_type: "org", limit: 100, reset_interval: "hourly" })
    const counterOf = async (budget) => {
      const { spentMicros, heldMicros, raisedMicros } = (await world.line(budget)).counter
      return { spent: spentMicros / 1e6, held: heldMicros / 1e6, raised: raisedMicros / 1e6 }
    }
    const approved = async (more) => {
      const { actionId } = await world.spend(agent, 20, more)
      await world.run(approveAction(OWNER, actionId))
      return actionId
    }
    const actions = async () =>
      (await world.port(Records, (records) => records.actions({ nowMs: world.time.nowMs, limit: 200 }))).data
    return { ...world, agent, race, laterBy, hourly, counterOf, approved, actions }
  }

  describe("a period ends", () => {
    const settled = { status: "settled", amountMicros: 5e6 }

    it.each([
      ["settle", (agent, id) => closeSpend(agent, id, settled)],
      ["release", (agent, id) => closeSpend(agent, id, { status: "released" })],
      ["correction", (_, id) => correctSpend(OWNER, id, 5e6, "the invoice")],
      ["model call's settle", (agent, id) => closeMetered(agent, id, settled), MODEL_CALL],
    ])("a %s leaves the new period's counter alone", async (_, close, request) => {
      const { agent, run, spend, race, laterBy, hourly, counterOf } = await open()
      const budget = await hourly()
      const { spendId } = await (request ? run(authorize(agent, request)) : spend(agent, 2))
      expect(await race(() => run(close(agent, spendId)), laterBy(60_000))).toMatchObject({ id: spendId, revision: 1 })
      expect(await counterOf(budget)).toEqual({ spent: 0, held: 3, raised: 0 })
    })

    it("a hold and a reported cost count in the new period", async () => {
      const { agent, run, spend, race, laterBy, hourly, counterOf } = await open()
      const budget = await hourly()
      await race(() => spend(agent, 2), laterBy(60_000))
      expect(await counterOf(budget)).toEqual({ spent: 0, held: 5, raised: 0 })
      await race(() => run(reportCosts(agent, [costOf(4)])), laterBy(HOUR_MS))
      expect(await counterOf(budget)).toEqual({ spent: 4, held: 3, raised: 0 })
    })

    it("a refusal is judged again", async () => {
      const { agent, spend, budget, race, laterBy } = await open()
      await budget({ entity_type: "api_key", limit: 10, reset_interval: "hourly" })
      await spend(agent, 10)
      expect((await race(() => spend(agent, 1), laterBy(60_000))).verdict).toBe("approve")
    })

    it("a raise lands on the new period's counter", async () => {
      const { agent, run, race, laterBy, hourly, counterOf } = await open()
      const budget = await hourly()
      const { action } = await run(proposeIncrease(agent, { budgetId: budget.id, amountMicros: 7e6, reason: "more" }))
      await race(() => run(approveAction(OWNER, action.id)), laterBy(60_000))
      expect(await counterOf(budget)).toEqual({ spent: 0, held: 3, raised: 7 })
    })

    it("an edit of the period does not keep a raise that has just run out", async () => {
      const { agent, run, race, laterBy, budget, editBudget, counterOf } = await open()
      const own = await budget({ entity_type: "api_key", entity_id: agent.id, limit: 9, reset_interval: "hourly" })
      const { action } = await run(proposeIncrease(agent, { budgetId: own.id, amountMicros: 5e6, reason: "more" }))
      await run(approveAction(OWNER, action.id))
      await race(() => editBudget(own, { reset_interval: "daily" }), laterBy(60_000))
      expect(await counterOf(own)).toEqual({ spent: 0, held: 0, raised: 0 })
    })

    it("a new budget starts with the new period's spends", async () => {
      const { agent, spend, race, laterBy, hourly, counterOf } = await open()
      await spend(agent, 2)
      expect(await counterOf(await race(hourly, laterBy(60_000)))).toEqual({ spent: 0, held: 3, raised: 0 })
    })
  })

  describe("an action expires", () => {
    it("its approval serves no spend", async () => {
      const { agent, spend, race, laterBy, approved } = await open()
      const actionId = await approved()
      const decision = await race(() => spend(agent, 20), laterBy(HOUR_MS))
      expect(decision).toMatchObject({ verdict: "ask_human", spendId: null })
      expect(decision.actionId).not.toBe(actionId)
    })

    it.each([
      ["approved", approveAction],
      ["rejected", rejectAction],
    ])("it cannot be %s", async (_, decide) => {
      const { agent, run, spend, race, laterBy } = await open()
      const { actionId } = await spend(agent, 20)
      expect((await race(() => run(decide(OWNER, actionId)), laterBy(HOUR_MS))).code).toBe("action_expired")
    })
  })

  describe("a rival commits", () => {
    it("one approval serves one of two spends", async () => {
      const { agent, spend, race, approved } = await open()
      await approved()
      const twin = () => spend(agent, 20)
      expect(await race(twin, twin)).toMatchObject({ verdict: "ask_human", spendId: null })
    })

    it("two of the same request ask once", async () => {
      const { agent, spend, race, actions } = await open()
      const twin = () => spend(agent, 20)
      const { actionId } = await race(twin, twin)
      expect((await actions()).map(({ id }) => id)).toEqual([actionId])
    })

    it.each([
      [approveAction, "approve"],
      [rejectAction, "block"],
    ])("a human's answer is heard by the request that it crosses (%#)", async (decide, verdict) => {
      const { agent, run, spend, race } = await open()
      const { actionId } = await spend(agent, 20)
      const answer = () => run(decide(OWNER, actionId))
      expect((await race(() => spend(agent, 20), answer)).verdict).toBe(verdict)
    })

    it("a spend that a human has just rejected is not held", async () => {
      const { agent, run, spend, budget, race } = await open()
      await budget({ entity_type: "org", limit: 10, policy: "soft_block" })
      // The counter ends where it began, so only the action has changed.
      const rejection = async () => {
        const { spendId } = await spend(agent, 9)
        await run(rejectAction(OWNER, (await spend(agent, 5)).actionId))
        await run(closeSpend(agent, spendId, { status: "released" }))
      }
      expect(await race(() => spend(agent, 5), rejection)).toMatchObject({ reasonCodes: ["approval_rejected"] })
    })

    it("a key that has just been revoked holds nothing", async () => {
      const { agent, run, spend, race } = await open()
      const revoke = () => run(revokeKey(OWNER, agent.id))
      expect((await race(() => spend(agent, 1), revoke)).code).toBe("invalid_api_key")
    })

    it("the last place in a key's queue is taken once", async () => {
      const { agent, run, race } = await open()
      const ask = (n) => run(propose(agent, { type: "send_email", payload: { n }, summary: null }))
      for (let n = 0; n < 49; n++) await ask(n)
      const last = () => ask(49)
      expect((await race(() => ask(50), last)).code).toBe("too_many_pending")
    })

    it("an unpriced model is announced once", async () => {
      const { agent, run, race, commits } = await open()
      const note = () => run(warnOnce(agent, "new", { type: "model.unpriced", provider: "openai", model: "new" }))
      await race(note, note)
      expect(commits.filter(({ entry }) => entry.event.type === "model.unpriced")).toHaveLength(1)
    })
  })

  it("an approval serves no request that differs in one field", async () => {
    const { agent, spend, approved } = await open()
    const wallets = ["ab", "cd", "ef"].map((digits) => `0x${digits.repeat(20)}`)
    const fields = {
      amount: [20, 19],
      currency: ["USD", "USDC"],
      source: ["api", "x402"],
      merchant: ["openai.com", "github.com"],
      category: ["api_call", "saas"],
      agent_id: ["a", "b"],
      session_id: ["a", "b"],
      customer: ["a", "b"],
      tags: [{ team: "a" }, { team: "b" }],
      from_wallet: wallets,
      allowed_wallets: [wallets, wallets.slice(0, 2)],
    }
    const seen = Object.fromEntries(Object.entries(fields).map(([name, [value]]) => [name, value]))
    const actionId = await approved(seen)
    for (const [name, [, value]] of Object.entries(fields))
      expect((await spend(agent, 20, { ...seen, [name]: value })).verdict, name).toBe("ask_human")
    expect(await spend(agent, 20, seen)).toMatchObject({ verdict: "approve", actionId })
  })
})
