import * as Layer from "effect/Layer"
import { noMerchantCheck } from "../../adapters/outbound/paycheck/none.ts"
import { memoryStorage } from "../../adapters/outbound/storage/memory/storage.ts"
import { DEFAULT_DEPLOYMENT, Deployment, type DeploymentSettings } from "../../ports/deployment.ts"
import { MerchantCheck } from "../../ports/merchant-check.ts"

export type GateOptions = Partial<Pick<DeploymentSettings, "microThresholdUsd" | "maxWaitSeconds">>

/** The ports that the gate needs beside storage. Merchants are judged by the local rules alone. */
export const gateDefaults = (options: GateOptions = {}) =>
  Layer.merge(
    Layer.succeed(Deployment, { ...DEFAULT_DEPLOYMENT, ...options }),
    Layer.succeed(MerchantCheck, noMerchantCheck),
  )

/** The gate on plain maps. Time is Effect's `Clock`, so a test or a simulation can supply its own. */
export const layerMemory = (options?: GateOptions) => Layer.merge(memoryStorage, gateDefaults(options))
