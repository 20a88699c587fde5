import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Runtime from "effect/Runtime"
import type { Services } from "../../adapters/inbound/http/route.ts"
import { chainAt, noChain } from "../../adapters/outbound/chain/chain.ts"
import { httpFacilitator } from "../../adapters/outbound/facilitator/facilitator.ts"
import {
  type Fetcher,
  noMerchantCheck,
  payCheckOverBinding,
  payCheckOverHttp,
} from "../../adapters/outbound/paycheck/paycheck.ts"
import { notifyingLedger } from "../../core/notify/deliver.ts"
import { Chain } from "../../ports/chain.ts"
import { Deployment, type DeploymentSettings } from "../../ports/deployment.ts"
import { Ledger } from "../../ports/ledger.ts"
import { MerchantCheck } from "../../ports/merchant-check.ts"
import { Notifier } from "../../ports/notifier.ts"
import { Facilitator } from "../../ports/payments.ts"
import type { Storage } from "../../ports/storage.ts"
import { type Env, secretSetting, urlSetting } from "./env.ts"
import { lineLogger } from "./log.ts"
import { channelsFrom } from "./notifications.ts"

export type ServiceRuntime = Runtime.Runtime<Services>

const merchantCheckFrom = (
  env: Env,
  { paycheckUrl: url, bundleSecret }: DeploymentSettings,
  binding: Fetcher | undefined,
) => {
  if (url === null) return noMerchantCheck
  const settings = { url, bundleSecret, apiKey: secretSetting(env, "PAYCHECK_API_KEY") }
  return binding === undefined ? payCheckOverHttp(settings) : payCheckOverBinding(binding, settings)
}

/** Every port, chosen by the settings, around the host's storage. Throws `SetupError`, and touches nothing. */
export const makeRuntime = (
  env: Env,
  deployment: DeploymentSettings,
  storage: Context.Context<Storage>,
  paycheck?: Fetcher,
): ServiceRuntime => {
  const rpcUrl = urlSetting(env, "RPC_URL")
  const ports = storage.pipe(
    Context.add(Deployment, deployment),
    Context.add(MerchantCheck, merchantCheckFrom(env, deployment, paycheck)),
    Context.add(Facilitator, httpFacilitator(deployment.payment.facilitatorUrl)),
    Context.add(Chain, rpcUrl === null ? noChain : chainAt(rpcUrl, deployment.payment.network)),
    Context.add(Notifier, { channels: channelsFrom(env, deployment) }),
  )
  const context = Context.add(ports, Ledger, Effect.runSync(Effect.provide(notifyingLedger, ports)))
  return Effect.runSync(
    Effect.provide(Effect.runtime<Services>(), Layer.merge(Layer.succeedContext(context), lineLogger)),
  )
}

export const withService = <I, S>(runtime: ServiceRuntime, tag: Context.Tag<I, S>, service: S): ServiceRuntime =>
  Runtime.updateContext(runtime, Context.add(tag, service))
