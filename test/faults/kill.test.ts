import fc from "fast-check"
import { expect, it, onTestFinished } from "vitest"
import { startNode } from "../support/hosts.ts"
import { LONG, queryOn } from "./recount.ts"
import { startWorkload } from "./workload.ts"

const KILLS = LONG ? 50 : 4

it(`loses, doubles and overspends nothing through ${KILLS} kills under load`, async () => {
  const servers = [await startNode()]
  onTestFinished(() => servers[0].stop("SIGKILL"))
  const load = await startWorkload(servers)
  for (const more of fc.sample(fc.integer({ min: 30, max: 200 }), { seed: 8, numRuns: KILLS })) {
    await load.goOn(more)
    await servers[0].stop("SIGKILL")
    servers[0] = await startNode({}, { folder: servers[0].folder })
  }
  const query = queryOn(servers[0])
  await load.audit(query)
  expect(await query("PRAGMA integrity_check")).toEqual([{ integrity_check: "ok" }])
  expect(load.seen.retries).toBeGreaterThan(0)
}, 600_000)
