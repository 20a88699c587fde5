import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { checkEmbeddingExamples, run } from "../support/examples.ts"
import { clientFor, launch, OWNER_KEY, tempFolder } from "../support/hosts.ts"
import { mcpOverStdio } from "../support/mcp.ts"

const tarball = async () => {
  const folder = tempFolder()
  await run("npm", ["pack", "--pack-destination", folder])
  return join(folder, readdirSync(folder)[0])
}

/** The files that the pages in `folder` link to. */
const linkedFrom = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(".md") && !name.startsWith("node_modules"))
    .flatMap((name) =>
      [...readFileSync(join(folder, name), "utf8").matchAll(/\]\(([\w./-]+)[#)]/g)].map(([, path]) =>
        join(folder, dirname(name), path),
      ),
    )

it.each([
  ["npm pack", tarball],
  ["a git URL (the last commit)", () => `git+file://${resolve(".")}`],
])(
  "installs into an empty folder from %s, and embeds, serves and speaks MCP there",
  async (_, source) => {
    const folder = tempFolder()
    writeFileSync(join(folder, "package.json"), '{"private":true}')
    await run("npm", ["install", "--engine-strict", "--no-audit", "--no-fund", await source(), "effect@3.22.6"], {
      cwd: folder,
    })
    const { stdout } = await run("npm", ["ls", "effect", "--all", "--parseable"], { cwd: folder })
    expect(stdout.trim().split("\n")).toHaveLength(1)
    const linked = linkedFrom(join(folder, "node_modules/spendgate"))
    expect(linked.length).toBeGreaterThan(100)
    expect(linked.filter((path) => !existsSync(path))).toEqual([])

    const bin = join(folder, "node_modules/.bin/spendgate")
    const process = launch(["serve", "--port", "0", "--data", tempFolder()], { SPENDGATE_OWNER_KEY: OWNER_KEY }, bin)
    onTestFinished(() => process.child.kill())
    const server = clientFor((await process.printed(/listening on (\S+)\n/))[1])
    const page = await server.call("GET", "/app/")
    const [, script] = /<script[^>]* src="([^"]+)"/.exec(page.body)
    expect([page.status, (await fetch(new URL(script, `${server.url}/app/`))).status]).toEqual([200, 200])

    await checkEmbeddingExamples(join(folder, "examples"), server)

    const mcp = await mcpOverStdio({ SPENDGATE_DATA: tempFolder() }, [bin, "mcp"])
    onTestFinished(() => mcp.close())
    expect((await mcp.use("authorize_spend", { amount: 0.5 })).verdict).toBe("approve")
    expect((await launch([], {}, join(folder, "node_modules/.bin/nullspend-mcp")).exited).stderr).toContain(
      "NULLSPEND_URL",
    )
  },
  600_000,
)
