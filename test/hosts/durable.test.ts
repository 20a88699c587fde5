import { expect, it, onTestFinished } from "vitest"
import { startDurable } from "../support/hosts.ts"

// `npm run test:durable` has the rest.
it("a Worker on a Durable Object holds, asks a human, resumes the waiter, and keeps it all through a restart", async () => {
  const first = await startDurable()
  onTestFinished(() => first.stop().catch(() => {}))
  const { spend, budget } = await first.agent({ limit: 25 })
  expect((await spend(1)).verdict).toBe("approve")
  const { action_id } = await spend(20)
  const waiting = spend(20, { wait_seconds: 30 })
  await first.owner("POST", `/actions/${action_id}/approve`)
  expect([(await waiting).verdict, (await spend(5)).verdict]).toEqual(["approve", "block"])
  await first.stop()

  const second = await startDurable({}, { folder: first.folder })
  onTestFinished(() => second.stop())
  expect(await second.owner("GET", `/budgets/${budget.id}`)).toMatchObject({ held: 21, remaining: 4 })
  expect((await second.call("GET", "/app")).headers.get("content-type")).toContain("text/html")
})
