import { createHash } from "node:crypto"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import Database from "libsql"
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest"
import { openSqlite } from "../../adapters/outbound/storage/sql/sqlite.ts"
import { launch, OWNER_KEY } from "../support/hosts.ts"
import { fixture, linesOf, recordsIn, releasedFolder, send, startOutside, upgradeNode, upgradeWorker } from "./stage.ts"

const DATABASE = fixture("database.sql")
const recorded = (name) => recordsIn(fixture(`${name}.jsonl`))

/** Sentences for people, which may be reworded. Those stored with a record are compared when it is read. */
const PROSE = ["message", "assumes"]

/** The release stored a `team=*` budget, known here by its limit, and counted nothing against it. */
const isTeamBudget = (item) => item?.limit === 7777

/** The upgrade starts to count that budget, and says so in the journal. */
const isRecount = (item) => (item?.event ?? item)?.type === "budget.updated" && item.actor.id === "system"

/** A customer is a tag at every door, so the stored `*` tag budget counts it. The release did that only at the proxy. */
const isCustomerTag = (item) => item?.entity_id?.startsWith("customer=")

const STORED = { prose: PROSE, items: [isTeamBudget, isRecount] }
const DECIDED = { prose: [...PROSE, "reasons", "recommended_action"], items: [...STORED.items, isCustomerTag] }

const MADE_ID = /\b(?:chk|spd|ns_act|ns_evt|ns_bgt|bgt|key|sg_live)_([\da-f-]{8,})/g

/** A reply without what may differ: prose, the ids of what was made after the upgrade, and the changes above. */
const comparable = (value, { prose, items }) =>
  JSON.parse(JSON.stringify(value), (name, each) => {
    if (prose.includes(name)) return undefined
    // The release gave the budgets at stake only while a request was pending.
    if (each?.status === "approved" && "budgets" in each) return { ...each, budgets: [] }
    if (Array.isArray(each)) return each.filter((item) => !items.some((differs) => differs(item)))
    return typeof each === "string" ? each.replace(MADE_ID, (id, rest) => (DATABASE.includes(rest) ? id : "new")) : each
  })

/** A CSV may gain columns after the released ones. */
const cutTo = (csv, released) =>
  linesOf(csv).map((row, index) => row.slice(0, linesOf(released)[index]?.trimEnd().length))

/** New fields are allowed; released ones, and the length and order of lists, must be equal. */
const expectAsRecorded = async (server, exchange, may) => {
  const { name, method, path, status, reply } = exchange
  const now = await send(server, exchange)
  const check = (value) => expect.soft(value, name ?? `${method} ${path}`)
  if (typeof reply === "string") check(cutTo(now.reply, reply)).toEqual(cutTo(reply, reply))
  else check(comparable(now, may)).toMatchObject(comparable({ status, reply }, may))
}

describe.each([
  { name: "SQLite", upgrade: upgradeNode },
  { name: "D1", upgrade: upgradeWorker },
])("the release's database on $name", ({ upgrade }) => {
  let outside
  let server
  beforeAll(async () => {
    outside = await startOutside()
    server = await upgrade(outside.env)
  })
  afterAll(() => Promise.all([server?.stop(), outside.stop()]))

  it("reads as it did", async () => {
    for (const exchange of recorded("reads")) await expectAsRecorded(server, exchange, STORED)
  })

  it("counts the month's spends against its team=* budget", async () => {
    const spends = (await server.owner("GET", "/spends?limit=200")).data
    const micros = (usd) => Math.round(usd * 1e6)
    const usedBy = (team) =>
      spends.reduce((sum, { tags, amount }) => sum + (tags.team === team ? micros(amount) : 0), 0)
    const { entities } = (await server.owner("GET", "/budgets")).data.find(isTeamBudget)
    expect(entities.map(({ entity_id, spent, held }) => [entity_id, micros(spent + held)])).toEqual([
      ["team=ml", usedBy("ml")],
      ["team=infra", usedBy("infra")],
    ])
    expect((await server.owner("GET", "/audit")).data.filter(isRecount)).toMatchObject([{ detail: { limit: 7777 } }])
  })

  const expectNoDifference = async (decisions) => {
    const env = { SPENDGATE_URL: server.url, SPENDGATE_OWNER_KEY: OWNER_KEY }
    const { stdout, stderr } = await launch(["policy", "backtest", "--json"], env).exited
    expect(stderr).toBe("")
    const report = JSON.parse(stdout)
    expect(report).toMatchObject({ differences: [], approved: { would: report.approved.was } })
    expect(report.decisions).toBeGreaterThanOrEqual(decisions)
  }
  const decisions = DATABASE.match(/"type":"spend\.decided"/g).length

  it("backtests with no difference", () => expectNoDifference(decisions))

  it("honours its idempotency keys, approvals, holds and payments, and carries on as the release would", async () => {
    for (const exchange of recorded("next")) await expectAsRecorded(server, exchange, DECIDED)
    await expectNoDifference(decisions + 1)
  })

  it("sends the notices that were owed, and none that were sent", async () => {
    const owed = recorded("owed")
    await vi.waitFor(() => expect(outside.delivered.length).toBeGreaterThanOrEqual(owed.length), 20_000)
    expect(comparable(outside.delivered.slice(0, owed.length), STORED)).toMatchObject(comparable(owed, STORED))
  })
})

// On D1 a migration is applied before the deploy, so the released Worker meets the new schema.
it("the release's own statements still run after every migration", async () => {
  const file = join(releasedFolder(), "spendgate.db")
  await (await openSqlite(file)).close()
  const database = new Database(file)
  onTestFinished(() => void database.close())
  const statements = recorded("statements").map((text) => database.prepare(text))
  const entries = () => database.prepare("SELECT count(*) AS count FROM journal").get([]).count
  const before = entries()
  // A guard that no longer holds breaks a constraint, and throws.
  database.exec("BEGIN")
  for (const [index, ...params] of recorded("writes"))
    statements[index][statements[index].reader ? "get" : "run"](params)
  database.exec("COMMIT")
  expect(entries() - before).toBeGreaterThan(20)
})

it("the released migration is unedited", () => {
  const text = readFileSync("adapters/sql/migrations/0001_initial.sql")
  expect(createHash("sha256").update(text).digest("hex")).toBe(fixture("migration.sha256").trim())
})
