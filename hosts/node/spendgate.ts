#!/usr/bin/env node
import { runToExit } from "./process.ts"

const [command, flag, folder, ...rest] = process.argv.slice(2)

// MCP clients start this on every launch, so its two usual forms skip loading the command-line parser.
const isPlainMcp =
  command === "mcp" &&
  (flag === undefined || (flag === "--data" && folder !== undefined && !folder.startsWith("-") && rest.length === 0))

if (isPlainMcp) await (await import("./stdio-main.ts")).main(folder)
else await runToExit(async () => (await import("./cli.ts")).main(process.argv.slice(2)))
