import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import { baseUrl } from "../http/base-url.ts"
import { TIMING } from "./pace.ts"
import { nullspendPorts } from "./ports.ts"

export interface NullSpendOptions {
  readonly url: string
  readonly apiKey: Redacted.Redacted
  /** Names the agent in its proposals. */
  readonly agentId: string
}

/** One agent's `Proposals`, `BudgetReport` and `CostReport`, on a NullSpend deployment. */
export const layerNullSpend = ({ url, apiKey, agentId }: NullSpendOptions) =>
  Layer.effectContext(
    Effect.map(baseUrl("NullSpend's url", url), (url) => nullspendPorts({ url, apiKey, agentId, timing: TIMING })),
  )
