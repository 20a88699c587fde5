import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readFileSync } from "node:fs"
import { resolve } from "node:path"
import { unstable_splitSqlQuery as split } from "wrangler"
import { QUIET_WRANGLER } from "../support/build.ts"
import { startDurable, startWorker } from "../support/hosts.ts"
import { interleaved, spendsOn } from "./load.ts"
import { resumeTimes, spread } from "./resume.ts"
import { atLeast, within } from "./row.ts"
import { rate, warmUp } from "./servers.ts"

const RELEASE = "1401957"

const FOLDER = "dist/bench/release"

/** Miniflare's asset router would add the same cost to every side. */
const OPTIONS = { worker: { assets: undefined } }

/** The release's own source and schema, bundled once with the packages that are installed here. */
const startRelease = async () => {
  const built = `${FOLDER}/dist/worker`
  if (!existsSync(`${built}/index.js`)) {
    const inFolder = { cwd: FOLDER, env: { ...process.env, ...QUIET_WRANGLER } }
    mkdirSync(FOLDER, { recursive: true })
    execFileSync("git", ["archive", "--output", `${FOLDER}/release.tar`, RELEASE])
    execFileSync("tar", ["xf", "release.tar"], inFolder)
    const wrangler = resolve("node_modules/wrangler/bin/wrangler.js")
    execFileSync(process.execPath, [wrangler, "deploy", "--dry-run", "--env=", "--outdir", "dist/worker"], inFolder)
  }
  const server = await startWorker({}, { ...OPTIONS, built, migrate: false })
  const database = await server.miniflare.getD1Database("DB")
  const schema = split(readFileSync(`${FOLDER}/adapters/sql/migrations/0001_initial.sql`, "utf8"))
  await database.batch(schema.map((statement) => database.prepare(statement)))
  return server
}

export const durableSpends = async (using) => {
  const servers = [
    using(await startDurable({}, OPTIONS)),
    using(await startWorker({}, OPTIONS)),
    using(await startRelease()),
  ]
  const targets = await Promise.all(servers.map((server) => spendsOn(server)))
  await warmUp(targets, 2500)
  const [object, d1, release] = await interleaved(
    5,
    targets.map((target) => rate(target, 16)),
  )
  return [
    atLeast(1, "Durable Object, `/v1/spends` on three budgets, against D1", [object, d1], "a second"),
    atLeast(2, "The same, against version 1.0.0 on D1", [object, release], "a second"),
  ]
}

export const durableResume = async (using) => {
  const server = using(await startDurable({}, OPTIONS))
  const slowest = async (pausesMs) => Math.max(...(await resumeTimes((await server.agent()).spend, server, pausesMs)))
  // The first round compiles the code.
  await slowest(spread(100, 50))
  return [
    within(
      50,
      "Approval to resume, at most: Durable Object, 1 to 3 s into the wait",
      await slowest(spread(1000, 113)),
      "ms",
    ),
    within(50, "the same, 30 to 45 s into the wait", await slowest(spread(30_000, 1070)), "ms"),
  ]
}
