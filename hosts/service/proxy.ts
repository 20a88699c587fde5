import type { Route } from "../../adapters/inbound/http/route.ts"
import { proxyRoutes } from "../../adapters/inbound/llm/routes.ts"
import type { Provider, Upstream } from "../../adapters/inbound/llm/upstream.ts"
import { nodeTransport } from "../../adapters/outbound/models/node-transport.ts"
import { workerTransport } from "../../adapters/outbound/models/worker-transport.ts"
import { cataloguePrices } from "../../adapters/outbound/prices/catalogue.ts"
import type { Transport } from "../../ports/models.ts"
import { type Env, SetupError, secretSetting, urlSetting } from "./env.ts"

const upstreamFrom = (env: Env, provider: Provider, transport: Transport): Upstream => {
  const keySetting = `${provider.toUpperCase()}_API_KEY`
  const urlName = `${provider.toUpperCase()}_UPSTREAM_URL`
  const url = urlSetting(env, urlName) ?? `https://api.${provider}.com`
  if (/[?#]/.test(url)) throw new SetupError(`${urlName} must not have a query or a fragment.`)
  const key = secretSetting(env, keySetting)
  return {
    provider,
    // People paste an SDK's base URL, which ends in the /v1 that every route adds.
    url: url.replace(/\/v1$/, ""),
    // A shell that is set up for an agent has a SpendGate key under this name, and that must not go to a provider.
    key: key?.startsWith("sg_") ? null : key,
    keySetting,
    transport,
  }
}

export const proxyRoutesFrom = (env: Env): ReadonlyArray<Route> => {
  const transport = globalThis.navigator?.userAgent === "Cloudflare-Workers" ? workerTransport : nodeTransport()
  const openai = upstreamFrom(env, "openai", transport)
  const anthropic = upstreamFrom(env, "anthropic", transport)
  return proxyRoutes({ openai, anthropic }, cataloguePrices())
}
