import { expect, it, onTestFinished, vi } from "vitest"
import { replyRoom } from "../../../../adapters/inbound/llm/reply-room.ts"

const MIB = 2 ** 20

it("lets only the largest reply read on while the room is full, unless that one has stalled", async () => {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const [largest, second, third, small] = Array.from({ length: 4 }, replyRoom(10 * MIB))
  const resumed = []
  expect(largest.holds(8 * MIB)).toBeUndefined()
  second.holds(5 * MIB).then(() => resumed.push("second"))
  third.holds(3 * MIB).then(() => resumed.push("third"))
  expect([small.holds(MIB), largest.holds(9 * MIB)]).toEqual([undefined, undefined])
  await vi.advanceTimersByTimeAsync(1000)
  expect(resumed).toEqual([])
  await vi.advanceTimersByTimeAsync(1500)
  expect(resumed).toEqual(["second"])
  largest.leave()
  await vi.advanceTimersByTimeAsync(100)
  expect(resumed).toEqual(["second", "third"])
})
