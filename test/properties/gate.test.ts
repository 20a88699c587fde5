import fc from "fast-check"
import { expect, it } from "vitest"
import { closeSpend } from "../../core/gate/close.ts"
import { strictness } from "../../core/policy/laws.ts"
import { budgetBody, dollars, hints, policyDocument, ruleWith, seeded, spendBody } from "../support/arbitraries.ts"
import { MEMORY, openWorld } from "../support/stores.ts"

const budgets = fc.array(budgetBody, { maxLength: 2 })
const holds = (...property) => fc.assert(fc.asyncProperty(...property), seeded(250))

/** The decisions on these spends, in a fresh world. */
const decisions = async (policy, limits, ...bodies) => {
  const world = await openWorld(MEMORY)
  const agent = await world.agent()
  await world.policy(policy)
  for (const budget of limits) await world.budget(budget)
  const made = []
  for (const body of bodies) made.push(await world.spend(agent, body.amount, body))
  return made
}

const strictnessOf = async (...world) => strictness((await decisions(...world)).at(-1).verdict)

it("no hint improves a verdict", () =>
  holds(policyDocument, budgets, spendBody, hints, async (policy, limits, body, more) => {
    const hinted = { ...body, risk_hints: [...new Set([...body.risk_hints, ...more])] }
    expect(await strictnessOf(policy, limits, hinted)).toBeGreaterThanOrEqual(await strictnessOf(policy, limits, body))
  }))

it("no added block or ask_human rule improves a verdict", () =>
  holds(policyDocument, budgets, spendBody, ruleWith("block", "ask_human"), async (policy, limits, body, rule) => {
    const stricter = { ...policy, rules: [...policy.rules, rule] }
    expect(await strictnessOf(stricter, limits, body)).toBeGreaterThanOrEqual(await strictnessOf(policy, limits, body))
  }))

it("rule order never matters", () => {
  const reordered = policyDocument.chain((policy) =>
    fc.tuple(fc.constant(policy), fc.shuffledSubarray(policy.rules, { minLength: policy.rules.length })),
  )
  return holds(reordered, budgets, spendBody, async ([policy, rules], limits, body) => {
    const [{ verdict, score, reasonCodes, maxAmountMicros }] = await decisions(policy, limits, body)
    expect(await decisions({ ...policy, rules }, limits, body)).toMatchObject([
      { verdict, score, reasonCodes, maxAmountMicros },
    ])
  })
})

it("amounts up to max_amount are approved next, and one microdollar more is not", () =>
  holds(
    policyDocument,
    budgets,
    spendBody,
    fc.double({ min: 0, max: 1, noNaN: true }),
    async (policy, limits, body, share) => {
      const [{ maxAmountMicros: max }] = await decisions(policy, limits, body)
      const next = async (micros) =>
        (await decisions(policy, limits, body, { ...body, amount: micros / 1e6 }))[1].verdict
      if (max > 0)
        expect([await next(max), await next(Math.max(1, Math.floor(max * share)))]).toEqual(["approve", "approve"])
      if (max < 1e12) expect(await next(max + 1)).not.toBe("approve")
    },
  ))

it("no sequence of one key's calls gets more than the allowance approved unattended in a day", () => {
  const step = fc.record({
    body: spendBody,
    amount: fc.constantFrom(0.99, 0.99, 0.5, 2, 4),
    copies: fc.integer({ min: 1, max: 4 }),
    closing: fc.oneof(
      fc.constantFrom(null, { status: "released" }),
      dollars(6).map((usd) => ({ status: "settled", amountMicros: Math.round(usd * 1e6) })),
    ),
    minutes: fc.constantFrom(0, 0, 1, 200),
  })
  let stopped = 0
  return holds(policyDocument, fc.array(step, { minLength: 5, maxLength: 12 }), async (policy, steps) => {
    const world = await openWorld(MEMORY)
    const agent = await world.agent()
    await world.policy({
      ...policy,
      unattended_daily_limit: 5,
      rules: policy.rules.map((rule) => ({ ...rule, skip_allowance: false })),
    })
    const approvedByDay = new Map()
    for (const { body, amount, copies, closing, minutes } of steps) {
      world.advance(minutes * 60_000)
      const day = Math.floor(world.time.nowMs / 86_400_000)
      for (const { spendId, reasonCodes } of await Promise.all(
        Array.from({ length: copies }, () => world.spend(agent, amount, { ...body, amount })),
      )) {
        stopped += Number(reasonCodes[0] === "unattended_limit")
        if (spendId === null) continue
        approvedByDay.set(day, (approvedByDay.get(day) ?? 0) + amount * 1e6)
        if (closing) await world.run(closeSpend(agent, spendId, closing))
      }
    }
    expect(Math.max(0, ...approvedByDay.values())).toBeLessThanOrEqual(5e6)
  }).then(() => expect(stopped).toBeGreaterThan(100))
})
