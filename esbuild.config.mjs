import { chmod, readdir, rm } from "node:fs/promises"
import { build } from "esbuild"
import { buildWeb } from "./esbuild.web.config.mjs"

const common = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  loader: { ".sql": "text" },
  logLevel: "warning",
}

/** `effect/Schema` imports fast-check without needing it here, which would put it in the chunk that every command loads. */
const fastCheckApart = {
  name: "fast-check-apart",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/FastCheck\.js$/ }, () => ({ path: "fast-check", external: true, sideEffects: false })),
}

/** The commands carry their libraries with them: one bundle loads three times faster than the same files from node_modules. */
const buildCommands = async () => {
  await rm("dist/bin", { recursive: true, force: true })
  await build({
    ...common,
    entryPoints: ["hosts/node/spendgate.ts", "hosts/node/nullspend-mcp.ts"],
    outdir: "dist/bin",
    chunkNames: "chunk-[hash]",
    external: ["libsql"],
    plugins: [fastCheckApart],
    mainFields: ["module", "main"],
    minifyWhitespace: true,
    minifySyntax: true,
    banner: {
      js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
    },
  })
  for (const file of await readdir("dist/bin")) if (!file.startsWith("chunk-")) await chmod(`dist/bin/${file}`, 0o755)
}

/** The library leaves packages out, so that an app has one copy of effect, and each entry point loads only its own. */
const buildLibrary = async () => {
  await rm("dist/lib", { recursive: true, force: true })
  await build({ ...common, entryPoints: ["hosts/library/*.ts"], outdir: "dist/lib", packages: "external" })
}

await Promise.all([buildCommands(), buildLibrary(), buildWeb()])
