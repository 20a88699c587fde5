import { describe, expect, it } from "vitest"
import { approveAction, rejectAction } from "../../core/approvals/decide.ts"
import { propose, proposeIncrease } from "../../core/approvals/propose.ts"
import { authorize } from "../../core/gate/authorize.ts"
import { bareSpend } from "../../core/gate/request.ts"
import { HOUR_MS } from "../../core/ledger/time.ts"
import { OWNER, openWorld, STORES } from "../support/stores.ts"

const RULES = [
  { name: "calls", effect: "approve", source: "llm", skip_allowance: true },
  { name: "dear calls", effect: "ask_human", source: "llm", amount_over: 0.1 },
]

const EMAIL = { type: "send_email", payload: { to: "all" }, summary: null }

describe.each(STORES)("on $name", (store) => {
  const open = async () => {
    const world = await openWorld(store)
    await world.policy({ rules: RULES })
    const key = await world.agent()
    const model = { source: "llm", upstream: "openai", model: "m", merchant: "openai.com", category: "api_call" }
    const call = (usd, more) => world.run(authorize(key, { ...bareSpend(usd * 1e6), ...model, ...more }))
    return {
      ...world,
      key,
      call,
      code: async (usd, more) => (await call(usd, more)).reasonCodes[0],
      approve: ({ actionId }) => world.run(approveAction(OWNER, actionId)),
    }
  }

  it("one customer's approved model call pays for no other, and outlasts a restart of the agent", async () => {
    const { budget, call, code, approve } = await open()
    await budget({ entity_type: "customer", entity_id: "b", limit: 0, policy: "soft_block" })
    const asked = { customer: "a", sessionId: "first" }
    await approve(await call(5, asked))
    for (const other of [{ customer: "b" }, { tags: { job: "x" } }, { model: "n" }, { upstream: "azure" }])
      expect(await code(5, { ...asked, ...other }), JSON.stringify(other)).toBe("rule_ask")
    const restarted = { ...asked, sessionId: "second" }
    expect([await code(5, restarted), await code(5, restarted)]).toEqual(["human_approved", "rule_ask"])
  })

  it("an approval serves no dearer call, and none past another session's soft budget", async () => {
    const { budget, call, code, approve } = await open()
    await budget({ entity_type: "session", limit: 0, policy: "soft_block", entity_limits: { rich: 1000 } })
    await approve(await call(5, { sessionId: "rich" }))
    expect(await code(5, { sessionId: "poor" })).toBe("rule_ask")
    expect(await code(900, { sessionId: "rich" })).toBe("rule_ask")
    await approve(await call(5, { sessionId: "poor" }))
    expect(await code(5, { sessionId: "also poor" })).toBe("rule_ask")
    expect(await code(5, { sessionId: "poor" })).toBe("human_approved")
  })

  it("a small call passes while a large one is pending, approved or rejected, and uses no approval", async () => {
    const { call, code, approve, run } = await open()
    const small = async () => expect(await call(0.0003)).toMatchObject({ verdict: "approve", actionId: null })
    const large = await call(5)
    await small()
    await approve(large)
    await small()
    expect(await code(5)).toBe("human_approved")
    await run(rejectAction(OWNER, (await call(5)).actionId))
    await small()
    expect(await code(5)).toBe("approval_rejected")
  })

  it.each([
    ["a proposal", (key) => propose(key, EMAIL)],
    ["a proposal that never joins", (key) => propose(key, EMAIL, { apart: true })],
    ["an increase", (key) => proposeIncrease(key, { amountMicros: 5e6, reason: "more" })],
  ])("%s that was rejected is marked when repeated, and calls no one for an hour", async (_, ask) => {
    const { budget, key, run, advance, notices } = await open()
    await budget({ entity_type: "org", limit: 1 })
    const rejected = async () => run(rejectAction(OWNER, (await run(ask(key))).action.id))
    const first = await rejected()
    advance(HOUR_MS - 1)
    const second = await rejected()
    advance(HOUR_MS)
    const third = await rejected()
    expect([first, second, third].map(({ repeatOf }) => repeatOf?.actionId)).toEqual([undefined, first.id, second.id])
    const called = (await notices()).flatMap(({ type, action }) => (type === "action.created" ? action.id : []))
    expect(called).toEqual([first.id, third.id])
  })
})
