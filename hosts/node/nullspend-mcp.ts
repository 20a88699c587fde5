#!/usr/bin/env node
import { clientGone, runToExit } from "./process.ts"
import { serveOnNullSpend } from "./stdio-nullspend.ts"

await runToExit(() => serveOnNullSpend(process.env, clientGone()), "[nullspend-mcp]")
