import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { NewBudget } from "../../core/budgets/fields.ts"
import { authorize } from "../../core/gate/authorize.ts"
import { closeMetered } from "../../core/gate/close.ts"
import { bareSpend } from "../../core/gate/request.ts"
import { toolSpend } from "../../core/gate/tool-access.ts"
import { diffPolicies } from "../../core/policy/diff.ts"
import { verifyPolicy } from "../../core/policy/verify.ts"
import { backtest } from "../../hosts/memory/backtest.ts"
import { Policy } from "../../ports/model/policy.ts"
import { Records } from "../../ports/records.ts"
import { seeded } from "../support/arbitraries.ts"
import { MEMORY, openWorld, parsed } from "../support/stores.ts"

// The studies reason about classes of spend. Here they are held to what the gate itself says to single ones.

const some = (...values) => fc.constantFrom(...values)

const PAYEE = `0x${"a".repeat(40)}`

const conditions = some(
  { tag: "team=ml" },
  { tag: "team=*" },
  { user: "ann" },
  { payee: PAYEE },
  { model: "gpt-4o" },
  { model: "gpt*" },
  { source: "x402" },
  { server: "pay" },
  { tool: "ref*" },
  { category: "refund" },
  { amount_over: 4 },
)

const rule = fc
  .tuple(
    some("approve", "approve", "ask_human", "block"),
    conditions,
    some({}, { amount_up_to: 12 }),
    fc.option(conditions, { freq: 2 }),
  )
  .map(([effect, met, band, except]) => ({ name: effect, effect, ...met, ...band, ...(except && { except }) }))

const REFUND = { server: "pay", tool: "refund", amount: { path: "amount", unit: "cents" }, category: "refund" }
const TIPPED = { ...REFUND, amount: { ...REFUND.amount, plus: ["tip"] } }
const FEE = { server: "pay", tool: "*", price: 3 }

const tools = fc.subarray(
  [
    REFUND,
    TIPPED,
    FEE,
    { ...REFUND, amount: { path: "total", unit: "dollars" } },
    { server: "pay", tool: "refund", when: { kind: "test" }, price: 0 },
  ],
  { maxLength: 2 },
)

const fields = {
  rules: fc.array(rule, { maxLength: 2 }),
  tools,
  unlisted_tools: some("ask_human", "block", "free"),
  mode: some("enforce", "enforce", "observe"),
  observed_sources: some(undefined, ["x402"], ["llm", "tool"]),
}

const document = fc.record(fields)

/** A policy, and the same with one field changed, so that no change hides behind another. */
const edit = fc
  .tuple(document, document, some("rules", "tools", ...Object.keys(fields)))
  .map(([old, other, field]) => [old, { ...old, [field]: other[field] }])

const dollars = some(0.5, 2, 4, 4.01, 12, 20, 900)
const cents = dollars.map((each) => Math.round(each * 100))

const spend = fc.record({
  key: fc.record({ user: some(null, "ann"), tags: some({}, { team: "ml" }, { team: "web" }) }),
  tags: some({}, { team: "ml" }, { payee: PAYEE }),
  deed: fc.oneof(
    fc.record({ source: some("api", "x402"), amount: dollars, category: some("api_call", "refund") }),
    fc.record({
      source: some("llm"),
      amount: dollars,
      model: some("gpt-4o", "gpt-4o-2024-08-06", "openai/gpt-4o", "o1"),
    }),
    fc.record({
      tool: some("refund", "refund", "list"),
      arguments: fc.record(
        { amount: cents, tip: cents, total: dollars, kind: some("test", "live") },
        { requiredKeys: [] },
      ),
    }),
  ),
})

const spends = fc.array(spend, { minLength: 25, maxLength: 25 })

const send = async (world, key, { tags, deed: { tool, arguments: args, amount, ...rest } }) => {
  const request = tool
    ? await world.run(toolSpend({ name: "pay", merchant: "pay" }, tool, args, { tags }))
    : { ...bareSpend(Math.round(amount * 1e6)), merchant: "openai.com", category: "api_call", tags, ...rest }
  return world.run(authorize(key, request))
}

/** Each spend by a key of its own, so that none meets another's allowance. */
const decisionsUnder = async (policy, list) => {
  const world = await openWorld(MEMORY)
  await world.policy(policy)
  const decisions = []
  for (const each of list) decisions.push(await send(world, await world.agent(each.key), each))
  return decisions
}

/** Sends the example that a study gave. */
const verdictOnExample = async (policy, example, amountMicros) => {
  const { user, fixedTags, tags = {}, observingKey, tool, merchantVerdict, keyId: _, ...rest } = example
  const merchants = { check: () => Effect.succeed({ verdict: merchantVerdict, error: null }) }
  const world = await openWorld(MEMORY, { merchants })
  await world.policy(policy)
  const key = await world.agent({ user, tags: fixedTags, mode: observingKey && "observe" })
  const request = tool
    ? await world.run(toolSpend({ name: tool.server, merchant: rest.merchant }, tool.name, tool.arguments, { tags }))
    : { ...bareSpend(amountMicros), ...rest, tags }
  return (await world.run(authorize(key, request))).verdict
}

const diff = (old, next, study) => Either.getOrThrow(diffPolicies(parsed(Policy, old), parsed(Policy, next), study))
const verify = (policy, study) => Either.getOrThrow(verifyPolicy(parsed(Policy, policy), study))

describe("diff", () => {
  it("misses no change that the gate shows, and gives no example that it does not", async () => {
    let seen = 0
    await fc.assert(
      fc.asyncProperty(edit, spends, async ([old, next], list) => {
        const changes = diff(old, next)
        const listed = changes.map(({ before, after, example }) => [before.verdict, after.verdict, !!example.tool])
        const [was, is] = [await decisionsUnder(old, list), await decisionsUnder(next, list)]
        for (const [index, { deed }] of list.entries()) {
          if (was[index].verdict === is[index].verdict) continue
          expect(listed).toContainEqual([was[index].verdict, is[index].verdict, "tool" in deed])
          seen++
        }
        const plain = changes.filter((each) => each.usedAllowanceMicros === 0 && !each.overBudget)
        for (const { before, after, example, toMicros } of [...plain.slice(0, 2), ...plain.slice(-2)]) {
          expect(await verdictOnExample(old, example, toMicros)).toBe(before.verdict)
          expect(await verdictOnExample(next, example, toMicros)).toBe(after.verdict)
        }
      }),
      { ...seeded(12), endOnFailure: true },
    )
    expect(seen).toBeGreaterThan(5)
  })

  const ALL = { rules: [{ name: "all", effect: "approve", skip_allowance: true }] }

  it.each([
    ["a tip that stops counting", { tools: [TIPPED] }, { tools: [REFUND] }, { example: { tool: { name: "refund" } } }],
    [
      "x402 becoming observed",
      { mode: "observe" },
      { mode: "observe", observed_sources: ["api", "llm", "x402"] },
      { example: { source: "x402" } },
    ],
    [
      "more sources for keys that observe",
      {},
      { observed_sources: ["api", "llm", "x402"] },
      { example: { observingKey: true } },
    ],
    ["budgets that stop binding", ALL, { ...ALL, mode: "observe" }, { overBudget: true }],
  ])("sees %s", (_, old, next, change) => {
    expect(diff(old, next)[0]).toMatchObject({ loosens: true, ...change })
  })

  it("gives up when told to be quick", () => {
    const [old, next] = [{}, { mode: "observe" }].map((each) => parsed(Policy, each))
    expect(Either.merge(diffPolicies(old, next, { maxSteps: 100 })).message).toContain("too many kinds of spend")
  })
})

describe("verify", () => {
  it("passes no expectation that the gate breaks, and gives no breach that the gate does not make", async () => {
    let [kept, broken] = [0, 0]
    await fc.assert(
      fc.asyncProperty(
        document,
        fc.array(conditions, { minLength: 3, maxLength: 3 }),
        spends,
        async (any, mets, list) => {
          const policy = { ...any, mode: "enforce" }
          const expectations = mets.map((met, index) => ({ name: `e${index}`, amount_over: 12, ...met }))
          const { breaches } = verify({
            ...policy,
            expectations: expectations.map((each) => ({ ...each, never: "approve" })),
          })
          expect(breaches.filter(({ kind }) => kind === "law")).toEqual([])
          const decisions = await decisionsUnder(policy, list)
          for (const expectation of expectations) {
            // The gate itself says which spends meet it: those that a block rule on the same conditions stops.
            const asRule = { ...policy, rules: [{ ...expectation, effect: "block" }] }
            const breach = breaches.find(({ name }) => name === expectation.name)
            if (breach !== undefined) {
              expect(await verdictOnExample(policy, breach.spend, breach.amountMicros)).toBe("approve")
              expect(await verdictOnExample(asRule, breach.spend, breach.amountMicros)).toBe("block")
              broken++
              continue
            }
            for (const [index, { reasonCodes }] of (await decisionsUnder(asRule, list)).entries()) {
              if (reasonCodes[0] !== "rule_block") continue
              expect(decisions[index].verdict).not.toBe("approve")
              kept++
            }
          }
        },
      ),
      { ...seeded(5), endOnFailure: true },
    )
    expect(kept).toBeGreaterThan(10)
    expect(broken).toBeGreaterThan(0)
  })

  const expectations = [{ name: "large", source: "tool", amount_over: 10, never: "approve" }]
  const approving = (conditions) => [{ name: "yes", effect: "approve", ...conditions }]

  it.each([
    ["above a fixed price that also matches", [FEE, REFUND], { tool: "refund" }],
    [
      "that two entries must both know",
      [REFUND, { ...REFUND, amount: { path: "total", unit: "cents" } }],
      { tool: "refund" },
    ],
    ["at the merchant that its server is named after", [REFUND], { merchant: "pay.com" }],
  ])("finds an amount %s", (_, tools, conditions) => {
    expect(verify({ tools, rules: approving(conditions), expectations }).breaches).toMatchObject([
      { amountMicros: 10_000_001 },
    ])
  })

  it("tries calls at the merchants of upstreams, when it is told them", () => {
    const policy = { tools: [REFUND], rules: approving({ merchant: "bank.example" }), expectations }
    expect(verify(policy).breaches).toEqual([])
    expect(verify(policy, { upstreamMerchants: ["bank.example"] }).breaches).toHaveLength(1)
  })
})

it("backtest gives the verdicts and the money that the gate gives under the other policy and budgets", async () => {
  const budget = fc.record({
    entity_type: some("tag"),
    entity_id: some("team=*"),
    limit: some(5, 30),
    unnamed: some("shared", "exempt", "block"),
    entity_limits: some({}, { ml: 1 }, { ml: 100 }),
  })
  const side = fc.record({ policy: document, budgets: fc.array(budget, { maxLength: 1 }) })

  const live = async ({ policy, budgets }, list) => {
    const world = await openWorld(MEMORY)
    await world.policy(policy)
    for (const each of budgets) await world.budget(each)
    const [verdicts, spent] = [[], { micros: 0 }]
    for (const [index, each] of list.entries()) {
      const key = await world.agent({ ...each.key, mode: index % 5 === 0 ? "observe" : undefined })
      const { verdict, spendId, amountMicros } = await send(world, key, each)
      verdicts.push(verdict)
      if (spendId === null) continue
      await world.run(closeMetered(key, spendId, { status: "settled" }))
      spent.micros += amountMicros
    }
    return { verdicts, spent, journal: await world.port(Records, (records) => records.journalAfter(0, 1000)) }
  }

  let differences = 0
  await fc.assert(
    fc.asyncProperty(side, side, spends, async (actual, other, list) => {
      const [was, would] = [await live(actual, list), await live(other, list)]
      expect((await backtest(was.journal, {}, () => {})).differences).toBe(0)
      const found = []
      const alternative = {
        policy: parsed(Policy, other.policy),
        budgets: other.budgets.map((each) => parsed(NewBudget, each)),
      }
      const { spentMicros } = await backtest(was.journal, alternative, (each) => found.push(each.would.verdict))
      expect(found).toEqual(would.verdicts.filter((verdict, index) => verdict !== was.verdicts[index]))
      expect(spentMicros).toEqual({ was: was.spent.micros, would: would.spent.micros })
      differences += found.length
    }),
    { ...seeded(10), endOnFailure: true },
  )
  expect(differences).toBeGreaterThan(25)
})

it("backtest charges a tool call at the other policy's price, though it was settled at its own", async () => {
  const world = await openWorld(MEMORY)
  const rules = [{ name: "all", effect: "approve" }]
  await world.policy({ rules, tools: [FEE] })
  const key = await world.agent()
  const { spendId } = await send(world, key, { tags: {}, deed: { tool: "list", arguments: {} } })
  await world.run(closeMetered(key, spendId, { status: "settled" }))
  const journal = await world.port(Records, (records) => records.journalAfter(0, 99))
  const policy = parsed(Policy, { rules, tools: [{ ...FEE, price: 8 }] })
  expect((await backtest(journal, { policy }, () => {})).spentMicros).toEqual({ was: 3e6, would: 8e6 })
})
