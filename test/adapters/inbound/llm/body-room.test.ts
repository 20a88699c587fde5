import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import * as TestContext from "effect/TestContext"
import { expect, it } from "vitest"
import { bodyRoom } from "../../../../adapters/inbound/llm/body-room.ts"

it("makes a body wait for room, leaves room for other keys, and at last refuses", async () => {
  const withBody = bodyRoom(100)
  const read = []
  const send = (name, keyId, length) => {
    const bytes = () => Effect.sync(() => read.push(name) && new Uint8Array(length))
    return Effect.fork(withBody({ header: () => String(length), bytes }, keyId, () => Effect.never))
  }
  const story = Effect.gen(function* () {
    const first = yield* send("first", "a", 70)
    yield* send("over its key's share", "a", 10)
    yield* send("another key's", "b", 30)
    const last = yield* send("over the total", "c", 75)
    yield* TestClock.adjust("1 second")
    expect(read).toEqual(["first", "another key's"])
    yield* Fiber.interrupt(first)
    yield* TestClock.adjust("15 seconds")
    expect(read).toEqual(["first", "another key's", "over its key's share"])
    expect(yield* Effect.flip(Fiber.join(last))).toMatchObject({ status: 503, code: "proxy_busy", retry: true })
  })
  await Effect.runPromise(Effect.provide(story, TestContext.TestContext))
})
