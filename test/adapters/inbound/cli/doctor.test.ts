import { join } from "node:path"
import Database from "libsql"
import { expect, it, onTestFinished } from "vitest"
import { launch, OWNER_KEY, standIn, startNode } from "../../../support/hosts.ts"

const start = async (env) => {
  const server = await startNode(env)
  onTestFinished(() => server.stop())
  const doctor = (...args) =>
    launch(["doctor", ...args], { SPENDGATE_URL: server.url, SPENDGATE_OWNER_KEY: OWNER_KEY }).exited
  const tamper = (text) => {
    const database = new Database(join(server.folder, "spendgate.db"))
    database.exec(`PRAGMA busy_timeout = 5000; ${text}`)
    database.close()
  }
  return { ...server, doctor, tamper }
}

it("finds a counter that is not the sum of its spends, and recounts it", async () => {
  const server = await start()
  await server.owner("POST", "/budgets", { entity_type: "customer", name: "each", limit: 5, reset_interval: "yearly" })
  const agent = await server.agent({ limit: 9 })
  await agent.spend(2, { customer: "acme" })
  const well = await server.doctor()
  expect([well.code, well.stderr]).toEqual([0, ""])
  expect(well.stdout).toMatch(/^ok +counters +In 2 budgets, each is the sum of its spends\.$/m)

  server.tamper("UPDATE counters SET held_micros = 1 WHERE label = 'customer:acme'")
  const ill = await server.doctor()
  expect(ill.code).toBe(1)
  expect(ill.stdout).toMatch(
    /^failing +counters +each reads .* for acme, but its spends come to \$0\.00 spent and \$2\.00 held/m,
  )
  expect(ill.stdout).toContain("spendgate doctor --recount")
  expect((await server.doctor("--recount")).code).toBe(0)
  expect((await agent.spend(3.5, { customer: "acme" })).reason_codes).toEqual(["over_budget"])
})

it("does not prescribe a budget for calls that are unlimited because they are only observed", async () => {
  const server = await start()
  await server.agent({ limit: 5, mode: "observe" })
  expect((await server.doctor()).stdout).toMatch(/no limit\.\n.*out of observe mode/)
})

it("names a bad setting when it acts on a folder", async () => {
  const server = await start()
  const { key } = await server.owner("POST", "/keys", { label: "me", role: "owner" })
  for (const command of ["doctor", "tools"]) {
    const env = { SPENDGATE_OWNER_KEY: key, SPENDGATE_UPSTREAMS: '{"llm": {"local": {}}}' }
    const { code, stdout, stderr } = await launch([command, "--data", server.folder], env).exited
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("SPENDGATE_UPSTREAMS")])
  }
})

it("says what is wrong with the settings, clock, upstreams and channels, and shows no key", async () => {
  const provider = await standIn((request, response) =>
    request.headers.authorization === "Bearer sk-good" && request.url === "/v1/models"
      ? { object: "list", data: [] }
      : void response.writeHead(401).end(),
  )
  onTestFinished(provider.stop)
  const url = `${provider.url}/v1`
  const server = await start({
    SPENDGATE_UPSTREAMS: JSON.stringify({
      llm: { good: { url, key: "sk-good" }, stale: { url, key: "sk-stale" }, down: { url: "http://127.0.0.1:9" } },
      mcp: { broken: { command: process.execPath, args: ["-e", ""] } },
    }),
  })
  await server.agent()
  await server.owner("PUT", "/freeze", { frozen: true })
  server.tamper("UPDATE journal SET clock_ms = clock_ms + 86400000")
  const { code, stdout } = await server.doctor("--json")
  const { findings } = JSON.parse(stdout)
  expect(findings.map(({ level, area, says }) => `${level} ${area} ${says}`)).toEqual(
    [
      /^warning settings .*frozen/,
      /^warning settings .*no limit/,
      /^ok storage/,
      /^failing clock .*no budget resets/,
      /^ok upstreams good/,
      /^failing upstreams stale refuses its key/,
      /^failing upstreams down does not answer/,
      /^failing upstreams .*broken/,
      /^ok prices/,
      /^warning channels Nobody/,
      /^ok counters/,
    ].map((pattern) => expect.stringMatching(pattern)),
  )
  expect(findings.filter(({ level, mend }) => (level === "ok") !== (mend === null))).toEqual([])
  expect([code, stdout.includes("sk-")]).toEqual([1, false])
})
