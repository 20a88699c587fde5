import { doctorRoutes } from "../../adapters/inbound/http/doctor.ts"
import type { Route } from "../../adapters/inbound/http/route.ts"
import { probeHosts } from "../../adapters/inbound/llm/probe.ts"
import { proxyRoutes } from "../../adapters/inbound/llm/routes.ts"
import { nodeTransport } from "../../adapters/outbound/models/node-transport.ts"
import { workerTransport } from "../../adapters/outbound/models/worker-transport.ts"
import type { Env } from "./setting.ts"
import { readUpstreams } from "./upstreams.ts"
import { onWorker } from "./upstreams-file.ts"

const MIB = 1_048_576

/** The proxy's routes, and the doctor's, which asks after the same hosts. */
export const proxyRoutesFrom = (env: Env): ReadonlyArray<Route> => {
  const hosts = readUpstreams(env).llm
  // A Worker has 128 MB in all.
  const [transport, bodyBytes] = onWorker() ? [workerTransport, 44 * MIB] : [nodeTransport(), 128 * MIB]
  return [...proxyRoutes({ hosts, transport, bodyBytes }), ...doctorRoutes(probeHosts(hosts.values(), transport))]
}
