import { once } from "node:events"
import type { Server } from "node:http"
import type { AddressInfo } from "node:net"
import { nodeAssets } from "../../adapters/inbound/dashboard/node-assets.ts"
import { signInLink } from "../../adapters/inbound/dashboard/routes.ts"
import { clientAddressReader } from "../../adapters/inbound/http/client-address.ts"
import { isLoopback } from "../../adapters/inbound/http/loopback.ts"
import { makeHttpServer } from "../../adapters/inbound/http/node-server.ts"
import { mcpSnippet } from "../../adapters/inbound/mcp/snippet.ts"
import { createFirstKeys } from "../../core/access/keys.ts"
import { modelCallsUnlimited } from "../../core/reports/overview.ts"
import { type Env, SetupError } from "../service/env.ts"
import { handlerFrom } from "../service/routes.ts"
import { keepHeapSmall, signalled } from "./process.ts"
import { type NodeService, openService } from "./service.ts"
import { startSlackSocket } from "./slack-socket.ts"

/** How long streams that are under way get to finish at shutdown. */
const DRAIN_MS = 25_000

const listen = async (server: Server, host: string, port: number): Promise<string> => {
  await once(server.listen({ host, port, backlog: 4096 }), "listening").catch(({ code }: NodeJS.ErrnoException) => {
    throw new SetupError(
      code === "EADDRINUSE"
        ? `Port ${port} on ${host} is in use. Choose another with --port.`
        : `Cannot listen on ${host} port ${port} (${code}). Check --host and --port.`,
    )
  })
  const reachable = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host
  return `http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${(server.address() as AddressInfo).port}`
}

const greeting = async ({ run, deployment }: NodeService, url: string, folder: string | null): Promise<string> => {
  const { ownerSecret, agentSecret } = await run(createFirstKeys)
  const origin = deployment.publicUrl ?? url
  // An agent with a shell can start a server too, and must not be handed the owner's seat for it.
  const isOwners = ownerSecret !== null || deployment.ownerKey !== null || process.stdin.isTTY
  const link = isOwners ? await run(signInLink(origin)) : null
  return [
    ownerSecret !== null && `Owner key, to decide and configure (keep it from agents):\n  ${ownerSecret}`,
    agentSecret !== null && `Agent key, to spend:\n  ${agentSecret}`,
    agentSecret !== null && `MCP client settings:\n${mcpSnippet(origin, agentSecret)}`,
    (ownerSecret ?? agentSecret) !== null && "Keys are stored only as hashes, and will not be shown again.",
    (await run(modelCallsUnlimited)) && "Model calls through the proxy are unlimited until you give them a budget.",
    link !== null && `Sign in to the dashboard (this link works once):\n  ${link}`,
    `Data: ${folder ?? "in memory, and lost on exit"}\nSpendGate is listening on ${url}`,
  ]
    .filter(Boolean)
    .join("\n\n")
}

const drain = async (server: Server): Promise<void> => {
  const closed = new Promise((resolve) => server.close(resolve))
  const idle = setInterval(() => server.closeIdleConnections(), 50)
  const overdue = setTimeout(() => server.closeAllConnections(), DRAIN_MS)
  await closed
  clearInterval(idle)
  clearTimeout(overdue)
}

/** Serves until SIGINT or SIGTERM. A null folder keeps everything in memory. */
export const serve = async (
  env: Env,
  { host, port, folder }: { host: string; port: number; folder: string | null },
): Promise<void> => {
  keepHeapSmall()
  const stopping = signalled()
  const addressOf = clientAddressReader(env)
  const service = await openService(env, folder)
  const { runtime, deployment } = service
  const handler = handlerFrom(env, deployment, nodeAssets())
  const server = makeHttpServer({
    runtime,
    handler,
    addressOf,
    publicUrl: deployment.publicUrl,
    loopbackOnly: isLoopback(host),
  })
  // The first keys are shown once, so they are made only after everything that can still fail.
  const url = await listen(server, host, port)
  const stopSlack = await startSlackSocket(env, runtime)
  console.log(await greeting(service, url, folder))
  service.startUpkeep()

  await stopping
  service.endWaits()
  await Promise.all([drain(server), stopSlack()])
  await service.close()
}
