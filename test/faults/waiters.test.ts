import { setTimeout as sleep } from "node:timers/promises"
import { expect, it, onTestFinished, vi } from "vitest"
import { approveAction } from "../../core/approvals/decide.ts"
import { slowdownFromWaiters } from "../bench/waiters.ts"
import { startNode } from "../support/hosts.ts"
import { OWNER, openWorld, SQL_STORES } from "../support/stores.ts"
import { LONG } from "./recount.ts"

it("1,000 waiting agents share one poll, and each is woken by its own decision", async () => {
  let reads = 0
  const wrap = (driver) => ({ ...driver, readOne: (statement) => ++reads && driver.readOne(statement) })
  const world = await openWorld(SQL_STORES[0], { wrap })
  const agents = await Promise.all(Array.from({ length: 20 }, async (_, n) => sleep(n * 20).then(() => world.agent())))
  const actionIds = []
  const options = { waitMs: 600_000, onWait: (id) => actionIds.push(id) }
  const waits = agents.flatMap((agent) => Array.from({ length: 50 }, (_, n) => world.spend(agent, 20 + n, {}, options)))
  await vi.waitFor(() => expect(actionIds).toHaveLength(1000), 50_000)

  const [before, startMs] = [reads, performance.now()]
  await sleep(700)
  expect(reads - before).toBeLessThanOrEqual((performance.now() - startMs) / 200 + 1)

  await Promise.all(actionIds.map((id) => world.run(approveAction(OWNER, id))))
  expect(new Set((await Promise.all(waits)).map(({ verdict, actionId }) => `${verdict} ${actionId}`))).toEqual(
    new Set(actionIds.map((id) => `approve ${id}`)),
  )
})

// A ratio of times has no place in `npm test`, which must pass on a busy machine.
if (LONG) {
  it("and slow other spends by less than 2×", async () => {
    const server = await startNode()
    onTestFinished(() => server.stop())
    expect(await slowdownFromWaiters(server)).toBeLessThan(2)
  }, 180_000)
}
