import { Effect } from "effect"
import { expect, it } from "vitest"
import { warnOfExpiries } from "../../core/access/keys.ts"
import { agentFor, authorizeSpend, Owner, Records } from "../../hosts/library/index.ts"
import { clockAt } from "../../hosts/memory/clock.ts"
import { layerMemory } from "../../hosts/memory/layer.ts"
import { KeyUses } from "../../ports/key-uses.ts"

const START_MS = Date.parse("2030-01-01T00:00:00Z")

/** `program` is given a way to set the clock, in milliseconds from the start. */
const run = (program) => {
  let nowMs = START_MS
  const at = (ms) => {
    nowMs = START_MS + ms
  }
  const clock = clockAt(() => nowMs)
  return Effect.runPromise(Effect.gen(() => program(at)).pipe(Effect.provide(layerMemory()), Effect.withClock(clock)))
}

const SPEND = { amount: 0.01, category: "api_call", merchant: "openai.com" }

it("makes, edits and rotates keys, and ends a grace and an expiry on the millisecond", () =>
  run(function* (at) {
    const viewer = yield* Owner.createKey({ label: "Ada", role: "viewer", email: "ada@example.com", user: "ada" })
    expect(viewer.warnings).toEqual([expect.stringContaining("only an agent key spends")])
    const twin = yield* Effect.flip(Owner.createKey({ label: "twin", role: "owner", email: "ADA@example.com" }))
    expect(twin.code).toBe("name_taken")

    const { agent } = yield* Owner.createAgent({ label: "bot" })
    yield* Owner.updateKey(agent.id, { expires_at: "2030-01-01T00:00:20Z" })
    const renewed = yield* agentFor((yield* Owner.rotateKey(agent.id, { grace_seconds: 10 })).key)
    const answers = []
    for (const [ms, key] of [
      [9999, agent],
      [10_000, agent],
      [19_999, renewed],
      [20_000, renewed],
    ]) {
      at(ms)
      answers.push(yield* Effect.match(authorizeSpend(key, SPEND), { onSuccess: () => "ok", onFailure: String }))
    }
    expect(answers).toEqual(["ok", expect.stringContaining("rotated"), "ok", expect.stringContaining("expired")])
  }))

it("writes a key's last use once in five minutes, however often it spends", () =>
  run(function* (at) {
    const stored = yield* KeyUses
    let writes = 0
    const counting = { ...stored, note: (...use) => Effect.tap(stored.note(...use), () => writes++) }
    const { key } = yield* Owner.createKey({ label: "bot" })
    expect((yield* Owner.keys)[0].last_used_at).toBeNull()
    for (let second = 0; second <= 400; second += 10) {
      at(second * 1000)
      yield* Effect.flatMap(agentFor(key), (agent) => authorizeSpend(agent, SPEND)).pipe(
        Effect.provideService(KeyUses, counting),
      )
    }
    expect([writes, (yield* Owner.keys)[0].last_used_at]).toEqual([2, "2030-01-01T00:05:00.000Z"])
  }))

it("warns of expiries a few at a time, soonest first, and again for a key that was extended", () =>
  run(function* () {
    const keys = []
    for (const day of [4, 2, 3]) keys.push(yield* Owner.createKey({ label: `${day}`, expires_at: `2030-01-0${day}` }))
    const sweep = Effect.gen(function* () {
      yield* warnOfExpiries(START_MS, 2)
      const entries = yield* (yield* Records).journalAfter(0, 100)
      return entries.flatMap(({ event }) => (event.type === "key.expiring" ? [event.key.label] : [])).join()
    })
    expect([yield* sweep, yield* sweep, yield* sweep]).toEqual(["2,3", "2,3,4", "2,3,4"])
    yield* Owner.updateKey(keys[1].id, { expires_at: "2030-01-06" })
    expect(yield* sweep).toBe("2,3,4,2")
  }))
