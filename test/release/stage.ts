import { readFileSync, renameSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import Database from "libsql"
import { migrationStatements, standIn, startNode, startWorker, tempFolder } from "../support/hosts.ts"

export const HERE = process.env.RELEASE_TESTS ?? resolve("test/release")

export const fixturePath = (name) => join(HERE, "fixtures", name)
export const fixture = (name) => readFileSync(fixturePath(name), "utf8")
export const linesOf = (text) => text.split("\n").filter((line) => line !== "")
export const recordsIn = (text) => linesOf(text).map((line) => JSON.parse(line))

const PROBE = { NODE_OPTIONS: `--require ${JSON.stringify(join(HERE, "probe.cjs"))}` }

/** When the release stopped. Every later reading is taken at this instant, so that nothing has expired or reset. */
export const UPGRADE_MS = Date.parse("2026-03-04T12:00:00Z")

export const PAY_TO = `0x${"Cd".repeat(20)}`

/** The provider, the facilitator and a webhook's receiver, and the settings that point a server at them. */
export const startOutside = async () => {
  const outside = { delivered: [], receiverIsUp: true }
  const server = await standIn(({ url, headers, body }, response) => {
    if (url === "/verify") return { isValid: true }
    if (url === "/settle") return { success: true, transaction: "0x1", network: "eip155:8453" }
    if (url !== "/hook") return { id: "chatcmpl-1", choices: [], usage: { prompt_tokens: 8, completion_tokens: 2 } }
    if (!outside.receiverIsUp) return response.writeHead(503).end()
    outside.delivered.push({ id: headers["webhook-id"], body: JSON.parse(body) })
    return {}
  })
  const env = {
    PUBLIC_URL: "https://spend.example.com",
    ANON_DAILY_LIMIT: "1",
    KEY_DAILY_LIMIT: "2",
    PAY_TO,
    FACILITATOR_URL: server.url,
    OPENAI_API_KEY: "sk-test",
    OPENAI_UPSTREAM_URL: server.url,
    WEBHOOK_URL: `${server.url}/hook`,
    WEBHOOK_SECRET: `whsec_${Buffer.from("a secret for the release's tests").toString("base64")}`,
  }
  return Object.assign(outside, { env, url: server.url, stop: server.stop })
}

/** A clock that stands still until it is set, for a Node server that is started with its `env`. */
export const clockAt = (startMs) => {
  const file = join(tempFolder(), "now")
  const clock = {
    nowMs: startMs,
    env: { ...PROBE, PROBE_CLOCK: file },
    set: (nowMs) => {
      clock.nowMs = nowMs
      writeFileSync(`${file}.next`, String(nowMs))
      renameSync(`${file}.next`, file)
    },
  }
  clock.set(startMs)
  return clock
}

/** A data folder as the release left it. */
export const releasedFolder = () => {
  const folder = tempFolder()
  const database = new Database(join(folder, "spendgate.db"))
  database.exec(`BEGIN; ${fixture("database.sql")} PRAGMA user_version = 1; COMMIT`)
  database.close()
  return folder
}

export const upgradeNode = (env) => startNode({ ...env, ...clockAt(UPGRADE_MS).env }, { folder: releasedFolder() })

const STILL_WORKER = `export { default } from "./index.js"; Date.now = () => ${UPGRADE_MS}`

/** Today's Worker on the release's D1 database, to which the later migrations are applied as wrangler splits them. */
export const upgradeWorker = async (env) => {
  const server = await startWorker(env, { wrapper: STILL_WORKER, migrate: false })
  const database = await server.miniflare.getD1Database("DB")
  await database.exec(fixture("database.sql").trim())
  const statements = migrationStatements()
  const later = statements.slice(statements.findIndex((text) => text.includes("INDEX payments_with_result")) + 1)
  if (later.length > 0) await database.batch(later.map((text) => database.prepare(text)))
  return server
}

/** Makes one recorded request. A reply that is not JSON is kept as text. */
export const send = async (server, { method, path, key, body, headers }) => {
  const reply = await server.call(method, path, { key, body, headers })
  return { status: reply.status, reply: reply.body }
}
