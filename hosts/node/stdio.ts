import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import type { Services } from "../../adapters/inbound/http/route.ts"
import { agentTools, Caller } from "../../adapters/inbound/mcp/agent-tools.ts"
import { mintTool, publicTools, Visiting } from "../../adapters/inbound/mcp/public-tools.ts"
import { serveStdio } from "../../adapters/inbound/mcp/stdio.ts"
import type { Tool } from "../../adapters/inbound/mcp/tool.ts"
import { authenticate, currentAgent, requireRole } from "../../core/access/authenticate.ts"
import { defaultAgentKey } from "../../core/access/keys.ts"
import { observe } from "../../core/ledger/transact.ts"
import { type Env, secretSetting, setting, urlSetting } from "../service/env.ts"
import { dataFolder } from "./data-folder.ts"
import { clientGone, keepHeapSmallest } from "./process.ts"
import { openService } from "./service.ts"

const namedAgent = (secret: string) =>
  Effect.flatMap(authenticate(secret), (key) => requireRole(key, "agent")).pipe(
    Effect.mapError((failure) =>
      failure._tag === "StorageUnavailable" ? failure : { message: `SPENDGATE_API_KEY: ${failure.message}` },
    ),
  )

const serveEmbedded = async (env: Env, folder: string, stopping: Promise<void>): Promise<void> => {
  const secret = secretSetting(env, "SPENDGATE_API_KEY")
  const service = await openService(env, folder)
  const agent = await service.run(secret === null ? defaultAgentKey : namedAgent(secret))
  const current = Effect.flatMap(observe({ keyId: agent.id }), ({ standing }) => currentAgent(standing))
  const caller = Context.make(Caller, (rechecked) => (rechecked ? Effect.succeed(agent) : current)).pipe(
    Context.add(Visiting, () => ({ origin: service.deployment.publicUrl ?? "", address: null, key: current })),
  )
  service.startUpkeep()
  stopping.then(service.endWaits)
  await serveStdio<Services | Caller | Visiting>({
    tools: [...publicTools.filter((tool) => tool !== mintTool), ...agentTools] satisfies ReadonlyArray<
      Tool<Services | Caller | Visiting>
    >,
    runtime: Runtime.updateContext(service.runtime, Context.merge(caller)),
    mcpWaitSeconds: service.deployment.mcpWaitSeconds,
    stopping,
  })
  await service.close(2000)
}

/** `spendgate mcp`: on a NullSpend deployment, on a SpendGate server, or on the data folder. */
export const serveMcp = async (env: Env, dataFlag: string | undefined): Promise<void> => {
  keepHeapSmallest()
  const stopping = clientGone()
  if (setting(env, "NULLSPEND_URL") !== null)
    return (await import("./stdio-nullspend.ts")).serveOnNullSpend(env, stopping)
  const url = urlSetting(env, "SPENDGATE_URL")
  if (url !== null) return (await import("../../adapters/inbound/mcp/stdio-relay.ts")).relayTo(url, env, stopping)
  return serveEmbedded(env, dataFolder(env, dataFlag), stopping)
}
