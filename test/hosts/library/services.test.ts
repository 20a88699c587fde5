import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { expect, it } from "vitest"
import { authorizeSpend, embeddedGate, Owner, StorageUnavailable, withSpend } from "../../../hosts/library/index.ts"
import { layerMemory } from "../../../hosts/library/memory.ts"
import { Gate } from "../../../hosts/library/services.ts"

const spend = { amount: 0.25, merchant: "openai.com", category: "api_call" }

const withGate = (gate, use) =>
  Effect.flatMap(Owner.createAgent({ label: "app" }), ({ agent }) => use(agent)).pipe(
    Effect.provide(Layer.provideMerge(gate, layerMemory())),
    Effect.runPromise,
  )

const wrapping = (overrides) =>
  Layer.provide(
    Layer.effect(
      Gate,
      Effect.map(Gate, (real) => ({ ...real, ...overrides(real) })),
    ),
    Gate.layer,
  )

it("an embedder's own Gate answers at each of the library's doors, and the work does not run", async () => {
  const down = wrapping(() => ({ authorize: () => new StorageUnavailable({ cause: "a drill" }) }))
  const ran = []
  const failures = await withGate(down, (agent) =>
    Effect.all([
      Effect.flip(authorizeSpend(agent, spend)),
      Effect.flip(
        withSpend(
          Effect.sync(() => ran.push("work")),
          { agent, spend },
        ),
      ),
      Effect.flatMap(embeddedGate(agent), (gate) =>
        Effect.promise(() => gate.authorize(spend).catch((error) => error)),
      ),
    ]),
  )
  expect(failures.map(({ code }) => code)).toEqual(Array(3).fill("database_unavailable"))
  expect(ran).toEqual([])
})

it("an embedder's own Gate also sees withSpend settle", async () => {
  const closed = []
  const watching = wrapping((real) => ({
    closeMetered: (...given) => Effect.tap(real.closeMetered(...given), (result) => closed.push(result.amountMicros)),
  }))
  await withGate(watching, (agent) => withSpend(Effect.void, { agent, spend, settle: () => ({ amount: 0.1 }) }))
  expect(closed).toEqual([100_000])
})
