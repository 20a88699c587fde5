import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import type { Services } from "../../adapters/inbound/http/route.ts"
import { nullspendTools } from "../../adapters/inbound/mcp/agent-tools.ts"
import { scoreTool, Visiting } from "../../adapters/inbound/mcp/public-tools.ts"
import { serveStdio } from "../../adapters/inbound/mcp/stdio.ts"
import { failed, type Tool } from "../../adapters/inbound/mcp/tool.ts"
import { TIMING } from "../../adapters/outbound/nullspend/pace.ts"
import { nullspendPorts } from "../../adapters/outbound/nullspend/ports.ts"
import { makeMemoryStorage } from "../../adapters/outbound/storage/memory/storage.ts"
import { blankKey } from "../../core/access/authenticate.ts"
import type { Proposals } from "../../ports/proposals.ts"
import type { BudgetReport, CostReport } from "../../ports/reports.ts"
import { readDeployment } from "../service/deployment.ts"
import { type Env, SetupError, secretSetting, setting, urlSetting } from "../service/env.ts"
import { makeRuntime } from "../service/runtime.ts"

const connectionFrom = (env: Env) => {
  const missing = ["NULLSPEND_URL", "NULLSPEND_API_KEY"].filter((name) => setting(env, name) === null)
  const url = missing.length === 0 ? urlSetting(env, "NULLSPEND_URL") : null
  const apiKey = url === null ? null : secretSetting(env, "NULLSPEND_API_KEY")
  if (url === null || apiKey === null) throw new SetupError(`${missing.join(" and ")} must be set.`)
  if (/[?#]/.test(url)) throw new SetupError("NULLSPEND_URL must have no query or fragment.")
  const agentId = setting(env, "NULLSPEND_AGENT_ID") ?? "mcp-agent"
  if (agentId.length > 255) throw new SetupError("NULLSPEND_AGENT_ID must be at most 255 characters.")
  return { url, apiKey, agentId, timing: TIMING }
}

/** Scores are computed in this process, so they are not metered. */
const LOCAL_KEY = blankKey({ id: "local", role: "agent", prefix: "", label: null, origin: "stdio", createdAtMs: 0 })

/** A deployment that has stopped answering must not keep this process from ending. */
const cutShortOnExit = <R>(tool: Tool<R>): Tool<R> => ({
  ...tool,
  run: (call) =>
    Effect.raceFirst(
      tool.run(call),
      call.stopping.pipe(
        Effect.andThen(Effect.sleep(3000)),
        Effect.as(failed("This server was stopped before NullSpend answered.")),
      ),
    ),
})

/** The seven tools on a NullSpend deployment, and `score_spend`, which needs none. */
export const serveOnNullSpend = async (env: Env, stopping: Promise<void>): Promise<void> => {
  const connection = connectionFrom(env)
  const deployment = readDeployment(env)
  const ports = Context.add(nullspendPorts(connection), Visiting, () => ({
    origin: "",
    address: null,
    key: Effect.succeed(LOCAL_KEY),
  }))
  const runtime = Runtime.updateContext(makeRuntime(env, deployment, makeMemoryStorage()), Context.merge(ports))
  console.error(`[nullspend-mcp] Serving MCP on stdio, for ${connection.url}`)
  await serveStdio<Services | Visiting | Proposals | BudgetReport | CostReport>({
    tools: [...nullspendTools.map(cutShortOnExit), scoreTool],
    runtime,
    mcpWaitSeconds: deployment.mcpWaitSeconds,
    stopping,
    serverInfo: { name: "nullspend", version: "0.1.0" },
  })
}
