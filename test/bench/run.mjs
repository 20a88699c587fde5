// npm run bench [name…]: builds what ships, then measures it. Linux only, since it reads /proc.
import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { build } from "esbuild"

const PEERS = "dist/bench/peers"

if (!existsSync(`${PEERS}/node_modules/.package-lock.json`)) {
  mkdirSync(PEERS, { recursive: true })
  writeFileSync(`${PEERS}/package.json`, '{"private":true}')
  // With a later @hono/node-server, Portkey answers every stream with a 500.
  const peers = ["@cedar-policy/cedar-wasm@4.13.0", "@portkey-ai/gateway@1.15.2", "@hono/node-server@1.14.1"]
  execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", ...peers], {
    cwd: PEERS,
    stdio: "inherit",
  })
}

await build({
  entryPoints: ["test/bench/main.ts"],
  outfile: "dist/bench/main.mjs",
  bundle: true,
  format: "esm",
  platform: "node",
  packages: "external",
  loader: { ".sql": "text" },
})
await import("../../dist/bench/main.mjs")
