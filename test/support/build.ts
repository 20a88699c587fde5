import { execFile } from "node:child_process"
import { readdir, readFile, rm, writeFile } from "node:fs/promises"
import { promisify } from "node:util"

export const QUIET_WRANGLER = {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
  WRANGLER_HIDE_BANNER: "true",
}

const run = (args) => promisify(execFile)(process.execPath, args, { env: { ...process.env, ...QUIET_WRANGLER } })

const dryRun = (env, outdir) =>
  run(["node_modules/wrangler/bin/wrangler.js", "deploy", "--dry-run", `--env=${env}`, "--outdir", outdir])

/** Tests run what ships: the built commands, and wrangler's own bundle. SKIP_BUILD=1 reuses the last build. */
export default async () => {
  if (process.env.SKIP_BUILD) return
  await run(["esbuild.config.mjs"])
  await dryRun("", "dist/worker")
  // Wrangler names the migrations that it copies by their hashes, so old ones would pile up.
  await rm("dist/durable", { recursive: true, force: true })
  await dryRun("durable", "dist/durable")
  const { unstable_splitSqlQuery: split } = await import("wrangler")
  const folder = "adapters/sql/migrations"
  const files = await Promise.all((await readdir(folder)).sort().map((name) => readFile(`${folder}/${name}`, "utf8")))
  await writeFile("dist/worker/migrations.json", JSON.stringify(files.flatMap(split)))
}
