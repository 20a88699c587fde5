import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readFileSync } from "node:fs"
import { resolve } from "node:path"
import { unstable_splitSqlQuery as split } from "wrangler"
import { QUIET_WRANGLER } from "../support/build.ts"
import { startWorker } from "../support/hosts.ts"

const COMMIT = "1401957"

const FOLDER = resolve("dist/bench/release")

/** Version 1.0.0, built once from its own source and packages. */
const built = () => {
  if (!existsSync(`${FOLDER}/dist/worker/index.js`)) {
    const inFolder = { cwd: FOLDER, env: { ...process.env, ...QUIET_WRANGLER }, stdio: "pipe" }
    mkdirSync(FOLDER, { recursive: true })
    execFileSync("git", ["archive", "--output", `${FOLDER}/release.tar`, COMMIT])
    execFileSync("tar", ["xf", "release.tar"], inFolder)
    execFileSync("npm", ["ci"], inFolder)
    execFileSync("npm", ["run", "dry-run"], inFolder)
  }
  return `${FOLDER}/dist`
}

export const releasedBin = () => `${built()}/bin/spendgate.js`

export const startReleasedWorker = async (options) => {
  const server = await startWorker({}, { ...options, built: `${built()}/worker`, migrate: false })
  const database = await server.miniflare.getD1Database("DB")
  const schema = split(readFileSync(`${FOLDER}/adapters/sql/migrations/0001_initial.sql`, "utf8"))
  await database.batch(schema.map((statement) => database.prepare(statement)))
  return server
}
