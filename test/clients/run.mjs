// npm run test:clients [vitest's arguments]: installs the coding agents, then runs the suite with no network but loopback.
import { execFileSync, spawnSync } from "node:child_process"
import { existsSync, mkdirSync, mkdtempSync, renameSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import envPaths from "env-paths"

const AGENTS = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3"]

// They are 700 MB, so they are kept where neither `npm ci` nor a fresh clone has to fetch them again.
const { cache } = envPaths("spendgate-tests", { suffix: "" })
const installed = join(cache, AGENTS.join("+").replace(/@?[\w-]+\//g, ""))

if (!existsSync(installed)) {
  mkdirSync(cache, { recursive: true })
  const cwd = mkdtempSync(`${installed}-`)
  writeFileSync(join(cwd, "package.json"), '{"private":true}')
  execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", ...AGENTS], { cwd, stdio: "inherit" })
  // Puts this platform's binary in place.
  execFileSync(process.execPath, ["node_modules/@anthropic-ai/claude-code/install.cjs"], { cwd, stdio: "inherit" })
  renameSync(cwd, installed)
}

const isolated = ["--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
const vitest = ["node_modules/vitest/vitest.mjs", "run", "--mode", "extra"]
const given = process.argv.slice(2)
const chosen = given[0]?.startsWith("test/") ? given : ["test/clients", ...given]
const { status, error } = spawnSync("unshare", [...isolated, process.execPath, ...vitest, ...chosen], {
  env: { ...process.env, CODING_AGENTS: join(installed, "node_modules/.bin") },
  stdio: "inherit",
})
if (error) console.error(`This suite needs Linux, with unshare (util-linux) and ip (iproute2): ${error.message}`)
process.exit(status ?? 1)
