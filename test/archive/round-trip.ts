import { statSync } from "node:fs"
import { join } from "node:path"
import { expect, onTestFinished } from "vitest"
import { propose } from "../../core/approvals/propose.ts"
import { launch, OWNER_KEY, tempFolder } from "../support/hosts.ts"
import { openWorld } from "../support/stores.ts"
import { apartFromFreezes, DAY, dump, furnish, inFolder } from "./support.ts"

export const started = async (start) => {
  const server = await start()
  onTestFinished(() => server.stop())
  return server
}

export const at = ({ url }) => ({ SPENDGATE_URL: url, SPENDGATE_OWNER_KEY: OWNER_KEY })

export const succeeds = async (args, env) => {
  const outcome = await launch(args, env).exited
  expect(outcome.code, outcome.stderr).toBe(0)
  return outcome
}

const REPORTS = [
  "/budgets",
  "/policy",
  "/spends?limit=200",
  "/actions?limit=200",
  "/summary",
  "/report?group_by=day,key,model",
]

/** From a folder, through each of these servers, and back to a folder, with a 1 MB proposal. Gives the last archive. */
export const roundTrip = async (starts) => {
  const [first, last, file] = [tempFolder(), join(tempFolder(), "new"), join(tempFolder(), "backup.jsonl.gz")]
  const world = await openWorld(inFolder(first), { at: new Date(Date.now() - DAY - 60_000).toISOString() })
  const { key, secret, ownerSecrets } = await furnish(world)
  await world.run(propose(key, { type: "upload", payload: { text: "'é".repeat(330_000) }, summary: null }))
  const records = async (from) => ({ ...apartFromFreezes(await dump(from)), key_uses: [] })
  const original = await records(world)

  const exported = await succeeds(["export", file, "--data", first], { SPENDGATE_OWNER_KEY: ownerSecrets[1] })
  expect(exported.stderr).toContain("Exporting journal")
  expect(statSync(file).mode & 0o777).toBe(0o600)
  const reports = []
  for (const start of starts) {
    const server = await started(start)
    expect((await succeeds(["import", file], at(server))).stdout).toContain("spendgate freeze off")
    const replies = await Promise.all(REPORTS.map((path) => server.owner("GET", path)))
    // That one field is about the store itself.
    reports.push(replies.map(({ metered: _, ...reply }) => reply))
    expect(reports.at(-1)).toEqual(reports[0])
    expect((await server.call("GET", "/api/budgets", { key: secret })).status).toBe(200)
    const frozen = await server.call("GET", "/v1/admin/freeze", { key: ownerSecrets[0] })
    expect(frozen.body).toEqual({ frozen: true })
    await succeeds(["export", file], at(server))
  }
  await succeeds(["import", file, "--data", last])
  expect(await records(await openWorld(inFolder(last)))).toEqual(original)
  expect((await launch(["import", file, "--data", last]).exited).code).toBe(5)
  const again = await launch(["import", file, "--data", last], { SPENDGATE_OWNER_KEY: ownerSecrets[1] }).exited
  expect(again).toMatchObject({ code: 6, stderr: expect.stringContaining("already has spends or budgets") })
  return { file, ownerKey: ownerSecrets[1] }
}
