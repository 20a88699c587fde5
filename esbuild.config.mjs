import { chmod, rm } from "node:fs/promises"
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

const stdioApart = {
  name: "stdio-apart",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/stdio-main\.ts$/ }, () => ({ path: "./mcp/stdio-main.js", external: true })),
}

/** The commands carry their libraries with them: one bundle loads three times faster than the same files from node_modules. */
const command = {
  ...common,
  chunkNames: "chunk-[hash]",
  external: ["libsql"],
  mainFields: ["module", "main"],
  minifyWhitespace: true,
  minifySyntax: true,
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
}

const buildCommands = async () => {
  await rm("dist/bin", { recursive: true, force: true })
  const bins = ["spendgate", "nullspend-mcp"]
  const plugins = [fastCheckApart]
  await Promise.all([
    build({
      ...command,
      entryPoints: bins.map((bin) => `hosts/node/${bin}.ts`),
      outdir: "dist/bin",
      plugins: [...plugins, stdioApart],
    }),
    build({
      ...command,
      entryPoints: ["hosts/node/stdio-main.ts"],
      outdir: "dist/bin/mcp",
      minifyIdentifiers: true,
      plugins,
    }),
  ])
  for (const bin of bins) await chmod(`dist/bin/${bin}.js`, 0o755)
}

/** The library leaves packages out, so that an app has one copy of effect, and each entry point loads only its own. */
const buildLibrary = async () => {
  await rm("dist/lib", { recursive: true, force: true })
  await build({ ...common, entryPoints: ["hosts/library/*.ts"], outdir: "dist/lib", packages: "external" })
}

await Promise.all([buildCommands(), buildLibrary(), buildWeb()])
