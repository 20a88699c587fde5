import type { Route } from "../../adapters/inbound/http/route.ts"
import { proxyRoutes } from "../../adapters/inbound/llm/routes.ts"
import { nodeTransport } from "../../adapters/outbound/models/node-transport.ts"
import { workerTransport } from "../../adapters/outbound/models/worker-transport.ts"
import type { Env } from "./setting.ts"
import { readUpstreams } from "./upstreams.ts"
import { onWorker } from "./upstreams-file.ts"

const MIB = 1_048_576

export const proxyRoutesFrom = (env: Env): ReadonlyArray<Route> =>
  proxyRoutes({
    hosts: readUpstreams(env).llm,
    // A Worker has 128 MB in all.
    ...(onWorker()
      ? { transport: workerTransport, bodyBytes: 44 * MIB }
      : { transport: nodeTransport(), bodyBytes: 128 * MIB }),
  })
