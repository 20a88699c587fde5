#!/usr/bin/env node
import { clientGone, keepHeapSmallest, runToExit } from "./process.ts"
import { serveOnNullSpend } from "./stdio-nullspend.ts"

keepHeapSmallest()
await runToExit(() => serveOnNullSpend(process.env, clientGone()), "[nullspend-mcp]")
