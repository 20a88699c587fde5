import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import fc from "fast-check"
import { expect, it } from "vitest"
import { readDeployed, stepTaker } from "../../adapters/inbound/cli/config-steps.ts"
import { ownerRoutes } from "../../adapters/inbound/http/owner.ts"
import { makeHandler } from "../../adapters/inbound/http/router.ts"
import { incomingFrom, responseFrom } from "../../adapters/inbound/http/web-standard.ts"
import { makeCall } from "../../adapters/sdk/client/call.ts"
import { createKey, listKeys } from "../../core/access/keys.ts"
import { Access } from "../../core/access/service.ts"
import { Budgets } from "../../core/budgets/service.ts"
import { ConfigFile } from "../../core/config/file.ts"
import { planConfig } from "../../core/config/plan.ts"
import { configOf } from "../../core/config/print.ts"
import { authorize } from "../../core/gate/authorize.ts"
import { reportCosts } from "../../core/gate/costs.ts"
import { strictness } from "../../core/policy/laws.ts"
import { Policies } from "../../core/policy/service.ts"
import { Ledger } from "../../ports/ledger.ts"
import { costOf, MEMORY, OWNER, openWorld, parsed, requestOf } from "../support/stores.ts"

const handler = makeHandler(ownerRoutes, () => Effect.succeed(null))
const services = Layer.mergeAll(Access.layer, Budgets.layer, Policies.layer)

const PROBES = [2, 20].flatMap((amount) =>
  ["big", "small", undefined].map((customer) =>
    requestOf({ amount, customer, merchant: "openai.com", category: "api_call" }),
  ),
)

/** The real routes on a store in memory. `held` has the keys whose secrets someone has been shown. */
const deployment = async () => {
  const world = await openWorld(MEMORY)
  const { secret } = await world.run(createKey(OWNER, { label: "runner", role: "owner" }))
  const provided = await world.run(Effect.scoped(Layer.build(services)))
  const fetch = async (path, init) => {
    const incoming = incomingFrom(new Request(new URL(path, "http://localhost"), init), null)
    return responseFrom(await world.run(Effect.provide(handler(incoming), provided)))
  }
  const call = makeCall({ url: "", key: secret, fetch })
  const held = new Map()
  const plan = async (document) => {
    const deployed = await readDeployed(call)
    const options = { prune: true, ownPrefix: secret.slice(0, 16), nowMs: world.time.nowMs, maxBudgets: 2000 }
    const made = planConfig(parsed(ConfigFile, document), deployed, options)
    return { ...Either.getOrThrowWith(made, (problem) => new Error(JSON.stringify(problem))), deployed }
  }
  const agents = async () =>
    (await world.run(listKeys(OWNER)))
      .map(({ key }) => key)
      .filter(({ id, role, revokedAtMs }) => held.has(id) && role === "agent" && revokedAtMs === null)

  /** How firmly each spend would be stopped, by key. Nothing is committed, so asking changes nothing. */
  const verdicts = async () => {
    const found = {}
    const ledger = { ...(await world.port(Ledger, Effect.succeed)), commit: () => Effect.void }
    for (const key of await agents()) {
      const asked = Effect.forEach(PROBES, (probe) => authorize(key, probe))
      const decisions = await world.run(Effect.provideService(asked, Ledger, ledger))
      found[held.get(key.id)] = decisions.map(({ verdict }) => strictness(verdict))
    }
    return found
  }

  /** Gives the verdicts after each write. */
  const apply = async (document, { stopAt = () => Infinity, watch = true } = {}) => {
    const { steps, deployed } = await plan(document)
    const take = stepTaker(call, deployed)
    const moments = []
    for (const step of steps.slice(0, stopAt(steps.length))) {
      const issued = await take(step)
      if (issued !== null) held.set(issued.id, issued.label)
      if (watch) moments.push(await verdicts())
    }
    return moments
  }

  /** Yesterday's spending tells one period from another. */
  const spendYesterday = async () => {
    world.advance(1000)
    for (const key of await agents()) await world.run(reportCosts(key, [costOf(9, { customer: "big" })]))
    world.advance(86_400_000)
  }
  return { plan, apply, verdicts, spendYesterday, call }
}

/** A spend that both states stop is stopped at every moment between, and a key that cannot spend is stopped. */
const holdsBetween = async (old, next, stopAt) => {
  const { plan, apply, verdicts, spendYesterday, call } = await deployment()
  await apply(old, { watch: false })
  await spendYesterday()
  const before = await verdicts()
  const moments = [...(await apply(next, { stopAt })), ...(await apply(next))]
  const after = await verdicts()
  const stopped = strictness("block")
  for (const [at, moment] of moments.entries())
    for (const [label, now] of Object.entries(moment)) {
      const floors = now.map((_, probe) =>
        Math.min(before[label]?.[probe] ?? stopped, after[label]?.[probe] ?? stopped),
      )
      expect(
        now.map((each, probe) => Math.min(each, floors[probe])),
        `${label}, after write ${at + 1}`,
      ).toEqual(floors)
    }
  const agentsOf = ({ keys }) =>
    keys
      .filter(({ role }) => role === undefined)
      .map(({ label }) => label)
      .sort()
  expect(Object.keys(after).sort()).toEqual(agentsOf(next))
  expect(await plan(next)).toMatchObject({ steps: [], changes: [] })
  const printed = JSON.parse(JSON.stringify(configOf(await readDeployed(call))))
  expect(printed.budgets.map(({ name }) => name).sort()).toEqual(next.budgets.map(({ name }) => name).sort())
  expect((await plan(printed)).steps).toEqual([])
}

const of = fc.constantFrom
const limit = of(1, 10, 100)
const some = (fields) => fc.record(fields, { requiredKeys: [] })

const counted = of(
  { entity_type: "org" },
  { entity_type: "tag", entity_id: "team=a" },
  { entity_type: "api_key", entity_id: "web" },
  { entity_type: "customer" },
  { entity_type: "customer" },
)

const budgetOn = (name, entities) =>
  fc
    .tuple(
      fc.record({ limit, policy: of("strict_block", "strict_block", "soft_block", "warn") }),
      some({ reset_interval: of("daily", "monthly") }),
      entities.entity_type === "customer"
        ? some({ entity_limits: some({ big: limit, small: limit }), unnamed: of("shared", "exempt", "block") })
        : of({}),
    )
    .map((parts) => Object.assign({ name }, entities, ...parts))

/** Mostly the same entities before and after, since an edit is what can go both ways. */
const budgetPair = (name) =>
  fc
    .tuple(counted, fc.option(counted, { freq: 2 }), fc.nat(3))
    .chain(([first, other, dice]) =>
      fc.tuple(fc.option(budgetOn(name, first)), fc.option(budgetOn(name, dice === 0 ? (other ?? first) : first))),
    )

const agent = (label) =>
  fc.record({
    label: of(label),
    tags: of({ team: "a" }, { team: "b" }),
    mode: of("enforce", "enforce", "enforce", "observe"),
  })

const rule = fc
  .tuple(of("block", "ask_human"), of({ tag: "team=a" }, { tag: "team=b" }, { key_id: "web" }, { amount_over: 10 }))
  .map(([effect, conditions]) => ({ name: "rule", effect, ...conditions }))

const policyOf = (rules, mode) => ({
  unattended_daily_limit: null,
  mode,
  rules: [{ name: "all", effect: "approve" }, ...rules],
})

const policy = fc
  .tuple(fc.array(rule, { maxLength: 2 }), of("enforce", "enforce", "enforce", "observe"))
  .map((parts) => policyOf(...parts))

const keys = fc.tuple(agent("web"), fc.option(agent("batch"))).map((list) => list.filter(Boolean))

const change = fc
  .record({
    budgets: fc.tuple(budgetPair("one"), budgetPair("two"), budgetPair("three")),
    policies: fc.tuple(policy, fc.option(policy, { freq: 3 })),
    keys: fc.tuple(keys, keys),
  })
  .map(({ budgets, policies, keys }) =>
    [0, 1].map((side) => ({
      policy: policies[side] ?? policies[0],
      budgets: budgets.map((pair) => pair[side]).filter(Boolean),
      keys: keys[side],
    })),
  )

it.each([1, 2, 3, 4])("no prefix of a plan, or of a second run, is looser than both states (seed %i)", (seed) =>
  fc.assert(
    fc.asyncProperty(change, fc.nat(), ([old, next], cut) => holdsBetween(old, next, (count) => cut % (count + 1))),
    { seed, numRuns: 10, endOnFailure: true },
  ),
)

const WEB = { label: "web", tags: { team: "a" } }
const file = (budgets, { rules = [], keys = [WEB] } = {}) => ({
  policy: policyOf(rules),
  budgets: budgets.map((budget, at) => ({ name: `budget ${at}`, entity_type: "customer", limit: 100, ...budget })),
  keys,
})
const [BIG, SMALL] = [{ entity_limits: { big: 1 } }, { entity_limits: { small: 1 } }]
const [DAILY, MONTHLY, TOTAL] = [
  { limit: 15, reset_interval: "daily" },
  { limit: 10, reset_interval: "monthly" },
  { limit: 10 },
]
const blocking = (conditions) => [{ name: "no", effect: "block", ...conditions }]
const teamA = { entity_type: "tag", entity_id: "team=a", limit: 1 }

it.each([
  ["two budgets swap their exceptions", file([BIG, SMALL]), file([SMALL, BIG])],
  [
    "two budgets swap their periods",
    file([
      { ...DAILY, limit: 5 },
      { ...MONTHLY, limit: 25 },
    ]),
    file([
      { ...MONTHLY, limit: 25 },
      { ...DAILY, limit: 5 },
    ]),
  ],
  ["a budget stops resetting as a rule goes", file([DAILY], { rules: blocking({}) }), file([TOTAL])],
  ["a budget starts resetting as a rule comes", file([TOTAL]), file([DAILY], { rules: blocking({}) })],
  ["a budget counts other entities", file([{ limit: 1 }]), file([{ entity_type: "org", limit: 1 }])],
  [
    "a key leaves a budget for a rule",
    file([teamA]),
    file([teamA], { rules: blocking({ tag: "team=b" }), keys: [{ ...WEB, tags: { team: "b" } }] }),
  ],
  [
    "a key is made with its budget",
    file([]),
    file([{ entity_type: "api_key", entity_id: "batch", limit: 1 }], { keys: [WEB, { label: "batch" }] }),
  ],
  ["a key is revoked with its budget", file([teamA]), file([], { keys: [] })],
  [
    "two people swap their emails",
    ...["ab", "ba"].map(([first, second]) =>
      file([], {
        keys: [first, second].map((name, at) => ({ label: `p${at}`, role: "viewer", email: `${name}@example.com` })),
      }),
    ),
  ],
])("it is safe to stop after any write when %s", async (_, old, next) => {
  for (let cut = 0, count = 1; cut < count; cut++)
    await holdsBetween(old, next, (steps) => {
      count = steps
      return cut
    })
})
