import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Readable } from "node:stream"
import { gunzipSync, gzipSync } from "node:zlib"
import { describe, expect, it, onTestFinished } from "vitest"
import { readArchive } from "../../adapters/inbound/cli/archive-file.ts"
import { SYSTEM } from "../../core/ledger/transact.ts"
import { queryOn, recount } from "../faults/recount.ts"
import { HOSTS, launch, standIn, startNode, tempFolder } from "../support/hosts.ts"
import { openWorld } from "../support/stores.ts"
import { at, roundTrip, started, succeeds } from "./round-trip.ts"
import { archivesOf, exportFrom, furnish, importInto, inFolder } from "./support.ts"

describe(`an archive that goes through ${HOSTS.map(({ name }) => name).join(" and ")}`, () => void roundTrip(HOSTS))

it("a folder whose import was cut short does not serve, and takes the import again with no key", async () => {
  const [from, folder, file] = [tempFolder(), tempFolder(), join(tempFolder(), "backup.jsonl.gz")]
  const source = await openWorld(inFolder(from))
  const { ownerSecrets } = await furnish(source)
  const asOwner = { SPENDGATE_OWNER_KEY: ownerSecrets[1] }
  await succeeds(["export", file, "--data", from], asOwner)
  const cutShort = { ...archivesOf(await openWorld(inFolder(folder)), SYSTEM), finish: async () => {} }
  await importInto(cutShort, await exportFrom(archivesOf(source)))

  const serve = await launch(["serve", "--port", "0", "--data", folder]).exited
  expect(serve).toMatchObject({ code: 1, stderr: expect.stringContaining("run `spendgate import` again") })
  expect((await launch(["freeze", "off", "--data", folder], asOwner).exited).code).toBe(7)
  await succeeds(["import", file, "--data", folder])
  await succeeds(["freeze", "off", "--data", folder], asOwner)
})

it.each(HOSTS)("exports one moment from $name under a steady load of spends", async ({ start }) => {
  const server = await started(start)
  const [file, folder] = [join(tempFolder(), "backup.jsonl.gz"), tempFolder()]
  const { key: ownerKey } = await server.owner("POST", "/keys", { label: "owner", role: "owner" })
  await server.owner("PUT", "/policy", { unattended_daily_limit: null })
  await server.owner("POST", "/budgets", { entity_type: "session", entity_id: "*", limit: 0.05 })
  const agent = await server.agent({ limit: 10_000 })
  let [busy, count] = [true, 0]
  const load = Array.from({ length: 4 }, async () => {
    while (busy) {
      const { spend_id } = await agent.spend(0.01, { session_id: `s${count >> 3}`, idempotency_key: `k${count++}` })
      if (spend_id && count % 3 > 0) await agent.post(`/v1/spends/${spend_id}/settle`, { amount: 0.007 })
    }
  })
  const { stdout } = await succeeds(["export", file, "--json"], at(server)).finally(() => {
    busy = false
  })
  await Promise.all(load)
  await succeeds(["import", file, "--data", folder])

  const spends = await recount(queryOn({ folder }))
  expect(spends.length).toBeGreaterThan(4)
  const receipts = await queryOn({ folder })("SELECT ref FROM receipts WHERE name LIKE 'spend:%' ORDER BY ref")
  expect(receipts.map(({ ref }) => ref)).toEqual(spends.map(({ id }) => id).sort())
  const backtest = await succeeds(["policy", "backtest", "--json", "--data", folder], { SPENDGATE_OWNER_KEY: ownerKey })
  expect(JSON.parse(backtest.stdout)).toMatchObject({ entries: JSON.parse(stdout).sequence + 1, differences: [] })
})

it("refuses a bad archive before it touches a store, and a failed export keeps the file before it", async () => {
  const server = await started(startNode)
  await (await server.agent({ limit: 5 })).spend(1)
  const folder = tempFolder()
  const file = join(folder, "backup.jsonl.gz")
  await succeeds(["export", file], at(server))
  const whole = readFileSync(file)
  const text = gunzipSync(whole).toString()

  const bad = [
    [whole.subarray(0, -20), "cut or damaged: unexpected end of file"],
    [gzipSync(text.replace(/.*\n$/, "")), "it has no ending"],
    [gzipSync(text.replace("5000000", "9000000")), "its checksum does not match"],
    [Buffer.concat([whole, whole]), "goes on after its ending"],
    [gzipSync(text.replace('"version":1', '"version":2')), "written by a newer SpendGate"],
    ["CREATE TABLE spends", "is not an archive"],
  ]
  const [path, target] = [join(tempFolder(), "bad"), join(tempFolder(), "new")]
  for (const [contents, message] of bad) {
    writeFileSync(path, contents)
    await expect(Readable.from(readArchive(path, () => {})).toArray()).rejects.toThrow(message)
  }
  writeFileSync(path, whole.subarray(0, -1))
  const outcome = await launch(["import", path, "--data", target]).exited
  expect(outcome).toMatchObject({ code: 1, stderr: expect.stringContaining("cut or damaged") })
  expect(existsSync(target)).toBe(false)

  const outline = await server.owner("GET", "/export")
  const failing = await standIn(({ method }, response) => {
    if (method === "GET") return outline
    response.statusCode = 401
    return { error: { code: "invalid_api_key", message: "Revoked." } }
  })
  onTestFinished(failing.stop)
  expect((await launch(["export", file], at(failing)).exited).code).toBe(5)
  expect([readdirSync(folder), readFileSync(file)]).toEqual([["backup.jsonl.gz"], whole])
  const slip = await launch(["export", join(server.folder, "spendgate.db")], at(server)).exited
  expect(slip).toMatchObject({ code: 1, stderr: expect.stringContaining("left alone") })
})
