// node test/release/make.mjs: builds the release in a scratch folder, and has it write fixtures/ afresh.
// Only a change to what is recorded calls for that. A difference from today's build is never fixed this way.
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { build } from "esbuild"

const RELEASE = "1401957"
const RECORDER = resolve("dist/record-release.mjs")

const scratch = mkdtempSync(join(tmpdir(), "spendgate-release-"))
const inScratch = { cwd: scratch, stdio: "inherit", env: { ...process.env, RELEASE_TESTS: resolve("test/release") } }
try {
  execFileSync("git", ["archive", "--output", join(scratch, "release.tar"), RELEASE])
  execFileSync("tar", ["xf", "release.tar"], inScratch)
  // From the release's own lock file. Installing also builds.
  execFileSync("npm", ["ci", "--no-audit", "--no-fund"], inScratch)
  await build({
    entryPoints: ["test/release/record.ts"],
    outfile: RECORDER,
    bundle: true,
    format: "esm",
    platform: "node",
    packages: "external",
  })
  // The helpers find dist/ from the working folder, so there they drive the release.
  execFileSync(process.execPath, [RECORDER], inScratch)
} finally {
  rmSync(scratch, { recursive: true, force: true })
}
