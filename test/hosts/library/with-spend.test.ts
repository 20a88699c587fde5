import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import { expect, it } from "vitest"
import { Ledger, NothingPaid, Owner, StorageUnavailable, withSpend } from "../../../hosts/library/index.ts"
import { MEMORY, openWorld, STORES } from "../../support/stores.ts"

const setUp = async (store = MEMORY) => {
  const world = await openWorld(store)
  const agent = await world.agent()
  await world.budget({ entity_type: "org", limit: 50 })
  const wrap = (work, amount = 2, spend = {}) =>
    withSpend(work, { agent, spend: { amount, merchant: "openai", category: "api_call", ...spend } })
  const figures = async () => (await world.run(Owner.budgets)).map(({ spent, held }) => ({ spent, held }))[0]
  return { world, wrap, figures }
}

it.each([
  ["succeeds", Effect.void, { spent: 2, held: 0 }],
  ["fails", Effect.fail("timeout"), { spent: 0, held: 2 }],
  ["dies", Effect.die("bug"), { spent: 0, held: 2 }],
  ["is interrupted", Effect.interrupt, { spent: 0, held: 2 }],
  ["says that nothing was paid", Effect.fail(new NothingPaid({})), { spent: 0, held: 0 }],
])("leaves the right hold when the work %s", async (_, work, expected) => {
  const { world, wrap, figures } = await setUp()
  expect(await world.run(Effect.map(Effect.exit(wrap(work)), ({ _tag }) => _tag))).toBe(
    work === Effect.void ? "Success" : "Failure",
  )
  expect(await figures()).toEqual(expected)
})

it("runs the work only after a human approves", async () => {
  const { world, wrap, figures } = await setUp()
  let runs = 0
  const work = Effect.sync(() => ++runs)
  await expect(world.run(wrap(work, 60))).rejects.toMatchObject({
    _tag: "SpendBlocked",
    decision: { reason_codes: ["over_budget"] },
  })
  const { decision, _tag } = await world.run(Effect.flip(wrap(work, 20, { wait_seconds: 0.01 })))
  expect([_tag, runs]).toEqual(["SpendPending", 0])
  const waiting = await world.run(Effect.forkDaemon(wrap(work, 20)))
  await world.run(Owner.approve(decision.action_id))
  expect([await world.run(Fiber.join(waiting)), await figures()]).toEqual([1, { spent: 20, held: 0 }])
})

it("keeps the work's result, and the hold, when settling fails", async () => {
  const { world, wrap, figures } = await setUp()
  const failing = (ledger) => ({
    ...ledger,
    commit: (change) =>
      change.entry.event.type === "spend.settled"
        ? Effect.fail(new StorageUnavailable({ cause: "down" }))
        : ledger.commit(change),
  })
  const logged = []
  const logger = Logger.replace(
    Logger.defaultLogger,
    Logger.make(({ message }) => logged.push(String(message))),
  )
  expect(
    await world.run(
      wrap(Effect.succeed("paid for")).pipe(Effect.updateService(Ledger, failing), Effect.provide(logger)),
    ),
  ).toBe("paid for")
  expect([await figures(), logged]).toEqual([{ spent: 0, held: 2 }, [expect.stringContaining("stays held")]])
})

it.each([
  [false, 1, "SpendReplayed"],
  [true, 3, "timeout"],
])(
  "with idempotent: %s, a retry under one idempotency key runs the work %i time(s)",
  async (idempotent, expected, failure) => {
    const world = await openWorld(MEMORY)
    let runs = 0
    const work = Effect.failSync(() => ({ _tag: "timeout", run: ++runs }))
    const wrapped = withSpend(work, {
      agent: await world.agent(),
      spend: { amount: 0.5, idempotency_key: "k" },
      idempotent,
    })
    expect([(await world.run(Effect.flip(Effect.retry(wrapped, { times: 2 }))))._tag, runs]).toEqual([
      failure,
      expected,
    ])
  },
)

it.each(STORES)("holds nothing for work that a failing sibling kept from beginning, on $name", async (store) => {
  const { world, wrap, figures } = await setUp(store)
  let runs = 0
  const work = Effect.sync(() => ++runs)
  for (let n = 0; n < 10; n++)
    await world.run(Effect.exit(Effect.all([wrap(work, 0.5), Effect.fail("at once")], { concurrency: 2 })))
  expect(await figures()).toEqual({ spent: runs * 0.5, held: 0 })
})
