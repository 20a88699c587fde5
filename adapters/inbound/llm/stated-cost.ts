import type { JsonObject } from "../../../ports/model/fields.ts"
import { type Micros, toMicros } from "../../../ports/model/money.ts"
import { isCount, objectIn } from "./usage.ts"

const TICKS_PER_MICRO = 10_000

/** Other hosts may use these names for credits or another currency, so only these two are believed. */
export const statedCost = (usage: JsonObject, provider: string): Micros | undefined => {
  const { cost, cost_in_usd_ticks: ticks, is_byok } = usage
  if (provider === "x-ai" || provider === "xai")
    return typeof ticks === "number" && ticks >= 0 ? Math.ceil(ticks / TICKS_PER_MICRO) : undefined
  if (provider !== "openrouter" || !isCount(cost)) return undefined
  // With the account's own provider key, `cost` is only OpenRouter's fee, and the provider bills the rest.
  const rest = is_byok === true ? objectIn(usage.cost_details).upstream_inference_cost : 0
  return isCount(rest) ? toMicros(cost, "ceil") + toMicros(rest, "ceil") : undefined
}
