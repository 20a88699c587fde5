import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { afterEach, expect, it, vi } from "vitest"
import { runSimulation } from "../../../hosts/simulation/run.ts"
import { launch, tempFolder } from "../../support/hosts.ts"
import { altering, BUSY } from "./support.ts"

const EXAMPLE = "docs/scenario.example.json"

const simulate = (...args) => launch(["simulate", ...args]).exited

const saved = (content) => {
  const path = join(tempFolder(), "file.json")
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content))
  return path
}

/** Runs the command in this process, where its store and its terminal can be replaced. */
const inProcess = async (args, options) => {
  const output = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"]) {
    vi.spyOn(process[name], "write").mockImplementation((text, done) => {
      output[name] += text
      done?.()
    })
  }
  vi.spyOn(console, "error").mockImplementation((text) => process.stderr.write(`${text}\n`))
  await runSimulation(args, options)
  return { code: process.exitCode, ...output }
}

const { isTTY } = process.stderr

afterEach(() => {
  vi.restoreAllMocks()
  process.exitCode = undefined
  process.stderr.isTTY = isTTY
})

it("runs the built-in scenario when given no file", async () => {
  const { code, stdout, stderr } = await simulate()
  expect([code, stderr]).toEqual([0, ""])
  for (const kind of ["steady", "runaway", "splitter", "liar", "crasher", "retrier"])
    expect(stdout).toMatch(new RegExp(`  ${kind} +[\\d,]+ +[\\d,]+ +\\$`))
  expect(stdout).toMatch(/What was stopped.*over_budget.*The human was asked \d+ times.*kept its rules/s)
})

it("writes the same bytes for the same seed, however the file was saved and wherever it runs", async () => {
  const windows = saved(`\uFEFF${readFileSync(EXAMPLE, "utf8").replaceAll("\n", "\r\n")}`)
  const outputs = async (file, env) => {
    const report = join(tempFolder(), "out.html")
    const { stdout } = await launch(["simulate", file, "--seed", "7", "--json", "--report", report], env).exited
    return [stdout, readFileSync(report, "utf8")]
  }
  const first = await outputs(EXAMPLE, {})
  expect(await outputs(windows, { TZ: "Asia/Kolkata", LC_ALL: "de_DE.UTF-8" })).toEqual(first)
  expect(JSON.parse(first[0])).toMatchObject({ seed: 7, days: 7, violation: null, totals: { tried: 591 } })
})

it("tries another policy, and warns of a key that no agent has", async () => {
  const rules = [
    { name: "stop", effect: "block" },
    { name: "mine", effect: "approve", key_id: "key_1" },
  ]
  const { stdout, stderr } = await inProcess({ scenario: EXAMPLE, policy: saved({ rules }), json: true })
  expect(JSON.parse(stdout).stopped).toMatchObject([{ reason: "rule_block", count: 591 }])
  expect(stderr).toContain('Rule "mine" names the key "key_1"')
})

it("exits 1 with the seed when a rule breaks, and still writes the report", async () => {
  const report = join(tempFolder(), "out.html")
  const storage = altering(() => ({ counterGuards: [] }))
  const { code, stdout, stderr } = await inProcess({ scenario: saved(BUSY), seed: "42", report }, { storage })
  expect(code).toBe(1)
  expect(stderr).toMatch(/A ledger rule broke at step \d+ .* was approved .* add --seed 42\./)
  expect(stdout).not.toContain("kept its rules")
  expect(readFileSync(report, "utf8")).toMatch(/class="banner broken">A ledger rule broke/)
})

it("shows progress on a terminal, and clears it", async () => {
  process.stderr.isTTY = true
  const { stderr } = await inProcess({ scenario: saved(BUSY) })
  expect(stderr).toMatch(/^\rSimulating \[\.{25}\] 1%.* 50%.*\[#{25}\] 100%\r.\[K$/s)
})

it("keeps a scenario's words as text, on the terminal and in the report", async () => {
  const name = '<img src=x onerror="alert(1)">\u001b[2J\u009b\u202e'
  const scenario = saved({
    name,
    days: 1,
    agents: [{ kind: "liar", name }],
    budgets: [{ entity_type: "user", entity_id: name, limit: 1 }],
    policy: { rules: [{ name, effect: "block", key_id: "nobody" }] },
  })
  const report = join(tempFolder(), "out.html")
  const text = await inProcess({ scenario, report })
  const json = await inProcess({ scenario, json: true })
  for (const char of "\u001b\u009b\u202e") expect(text.stdout + text.stderr + json.stdout).not.toContain(char)
  expect(JSON.parse(json.stdout).agents[0].name).toBe(name)
  const page = readFileSync(report, "utf8")
  expect(page).toContain("<h1>&#60;img src=x onerror=&#34;alert(1)&#34;&#62;")
  expect(page).not.toMatch(/<(img|script|link|iframe)|url\(|@import|href=|NaN|undefined/)
})

it("draws a report when nothing was spent, and when agents outnumber the colours", async () => {
  const agents = Array.from({ length: 30 }, (_, index) => ({
    kind: "steady",
    name: `a${index}`,
    amount: 0,
    per_day: 1,
  }))
  const report = join(tempFolder(), "out.html")
  await inProcess({ scenario: saved({ days: 1, agents }), report })
  const page = readFileSync(report, "utf8")
  expect(page).toContain("23 more")
  expect(page.match(/<svg/g)).toHaveLength(25)
  expect(page).not.toMatch(/NaN|Infinity|undefined/)
})

it("says what is wrong in one line, and overwrites no input", async () => {
  const scenario = saved({ ...BUSY, budgets: [{ entity_type: "tag", entity_id: "team", limit: 1 }] })
  const before = readFileSync(scenario, "utf8")
  for (const [args, message] of [
    [{ scenario: "missing.json" }, "missing.json: cannot be read (ENOENT)."],
    [{ scenario }, `${scenario}: budgets[0].entity_id: must be key=value, key=* or *`],
    [{ policy: saved({ rule: [] }) }, "rule: is not a known field"],
    [{ seed: "1.5" }, "--seed must be a whole number from 0 to 4294967295."],
    [{ report: join(tempFolder(), "no", "out.html") }, "out.html: cannot be written (ENOENT)."],
    [{ scenario, report: scenario }, "which is an input"],
  ]) {
    await expect(runSimulation(args)).rejects.toThrow(message)
  }
  expect(readFileSync(scenario, "utf8")).toBe(before)
  expect(await simulate(scenario)).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/^spendgate: .*\n$/),
  })
})

it("refuses at once a run that would not fit in memory", async () => {
  const scenario = saved({ agents: [{ kind: "steady", per_day: 10_000 }] })
  const { code, stderr } = await launch(["simulate", scenario], { NODE_OPTIONS: "--max-old-space-size=200" }).exited
  expect([code, stderr]).toEqual([1, expect.stringContaining("--max-old-space-size=1145")])
})
