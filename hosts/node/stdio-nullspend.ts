import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import { serveNullSpendTools } from "../../adapters/inbound/mcp/stdio-nullspend.ts"
import { TIMING } from "../../adapters/outbound/nullspend/pace.ts"
import { nullspendPorts } from "../../adapters/outbound/nullspend/ports.ts"
import { makeMemoryStorage } from "../../adapters/outbound/storage/memory/storage.ts"
import { readDeployment } from "../service/deployment.ts"
import { makeRuntime } from "../service/runtime.ts"
import { type Env, invalid, read, secret, text, url } from "../service/setting.ts"

const connection = Effect.gen(function* () {
  const missing = yield* Effect.filter(["NULLSPEND_URL", "NULLSPEND_API_KEY"], (name) =>
    Effect.map(text(name), (value) => value === null),
  )
  const address = missing.length === 0 ? yield* url("NULLSPEND_URL") : null
  const apiKey = address === null ? null : yield* secret("NULLSPEND_API_KEY")
  if (address === null || apiKey === null) return yield* Effect.fail(invalid(`${missing.join(" and ")} must be set.`))
  if (/[?#]/.test(address)) return yield* Effect.fail(invalid("NULLSPEND_URL must have no query or fragment."))
  const agentId = (yield* text("NULLSPEND_AGENT_ID")) ?? "mcp-agent"
  if (agentId.length > 255) return yield* Effect.fail(invalid("NULLSPEND_AGENT_ID must be at most 255 characters."))
  return { url: address, apiKey, agentId, timing: TIMING }
})

export const serveOnNullSpend = async (env: Env, stopping: Promise<void>): Promise<void> => {
  const settings = read(env, connection)
  const runtime = makeRuntime(env, readDeployment(env), makeMemoryStorage())
  console.error(`[nullspend-mcp] Serving MCP on stdio, for ${settings.url}`)
  await Runtime.runPromise(runtime, Effect.provide(serveNullSpendTools(stopping), nullspendPorts(settings)))
}
