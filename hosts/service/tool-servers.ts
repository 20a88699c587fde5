import { nodeTransport } from "../../adapters/outbound/models/node-transport.ts"
import { workerTransport } from "../../adapters/outbound/models/worker-transport.ts"
import { makeToolServers, type ToolHost } from "../../adapters/outbound/tools/servers.ts"
import type { ToolServers } from "../../ports/tools.ts"
import type { Env } from "./setting.ts"
import { readUpstreams } from "./upstreams.ts"
import { onWorker } from "./upstreams-file.ts"

/** The MCP servers of SPENDGATE_UPSTREAMS. None is contacted until it is used. Throws `SetupError`. */
export const toolServersFrom = (env: Env, spawn?: ToolHost["spawn"]): ToolServers =>
  makeToolServers(
    readUpstreams(env).mcp.values(),
    onWorker() ? { transport: workerTransport, lasting: false } : { transport: nodeTransport(), lasting: true, spawn },
  )
