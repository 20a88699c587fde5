import { createHash } from "node:crypto"
import { readFileSync, writeFileSync } from "node:fs"
import { join, relative } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import Database from "libsql"
import { OWNER_KEY, startNode, tempFolder } from "../support/hosts.ts"
import { APP, compile, FILE_MARK, install, installReleasedTypes, runProgram } from "./compile.ts"
import { liveThrough } from "./history.ts"
import { fixturePath, linesOf, recordsIn, send, startOutside, upgradeNode } from "./stage.ts"
import { SURFACE } from "./surface.ts"

const save = (name, lines) => writeFileSync(fixturePath(name), `${lines.join("\n")}\n`)
const saveRecords = (name, records) =>
  save(
    name,
    records.map((record) => JSON.stringify(record)),
  )

/** One statement a line, which is what D1's `exec` takes. */
const dump = (folder) => {
  const database = new Database(join(folder, "spendgate.db"))
  const schema = database.prepare("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").all([])
  return schema.flatMap(({ type, name, sql }) => {
    const creation = `${sql.replace(/--.*/g, "").replace(/\s+/g, " ")};`
    if (type !== "table") return [creation]
    const columns = database.prepare("SELECT name FROM pragma_table_info(?)").all([name])
    const values = columns.map((column) => `quote(${column.name})`).join(" || ', ' || ")
    const rows = database.prepare(`SELECT ${values} AS row FROM ${name}`).all([])
    if (rows.length === 0) throw new Error(`The history leaves no row in ${name}.`)
    return [creation, ...rows.map(({ row }) => `INSERT INTO ${name} VALUES (${row});`)]
  })
}

const recordDatabase = async () => {
  const [folder, logs] = [tempFolder(), tempFolder()]
  const outside = await startOutside()
  const { reads, next } = await liveThrough(outside, folder, { PROBE_SQL: join(logs, "before") })
  save("database.sql", dump(folder))

  Object.assign(outside, { delivered: [], receiverIsUp: true })
  const server = await upgradeNode({ ...outside.env, PROBE_SQL: join(logs, "after") })
  await sleep(3000)
  saveRecords("owed.jsonl", outside.delivered)
  for (const [name, requests] of Object.entries({ reads, next })) {
    const exchanges = []
    for (const request of requests) exchanges.push({ ...request, ...(await send(server, request)) })
    saveRecords(`${name}.jsonl`, exchanges)
  }
  await Promise.all([server.stop(), outside.stop()])

  // Each text once, then the writes that followed the dump, in order, as [text's number, ...parameters].
  const [before, after] = ["before", "after"].map((name) => recordsIn(readFileSync(join(logs, name), "utf8")))
  const texts = [...new Set([...before, ...after].map(({ text }) => text))].filter((text) => !/^PRAGMA/.test(text))
  const writes = after.filter(({ text }) => /^(INSERT|UPDATE|DELETE)/.test(text))
  saveRecords("statements.jsonl", texts)
  saveRecords(
    "writes.jsonl",
    writes.map(({ text, params }) => [texts.indexOf(text), ...params]),
  )
  const migration = readFileSync("adapters/sql/migrations/0001_initial.sql")
  save("migration.sha256", [createHash("sha256").update(migration).digest("hex")])
}

const recordLibrary = async () => {
  await install()
  const server = await startNode()
  writeFileSync(fixturePath("program.txt"), await runProgram(server, OWNER_KEY).finally(server.stop))
  const root = join(APP, "node_modules/spendgate")
  const used = linesOf(await compile("program.mts", "--listFilesOnly")).filter((path) => path.startsWith(root))
  const { exports } = JSON.parse(readFileSync("package.json", "utf8"))
  save("types.txt", [
    `${FILE_MARK}package.json\n${JSON.stringify({ name: "released", type: "module", exports })}`,
    ...used.sort().map((path) => `${FILE_MARK}${relative(root, path)}\n${readFileSync(path, "utf8").trim()}`),
  ])
  installReleasedTypes()
  await compile("types.mts", "--noEmit")
}

await recordDatabase()
for (const [part, read] of Object.entries(SURFACE)) save(`${part}.txt`, await read())
await recordLibrary()
