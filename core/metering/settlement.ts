import * as Effect from "effect/Effect"
import { MAX_AMOUNT_MICROS, type Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { Product } from "../../ports/prices.ts"
import type { Outcome } from "../gate/close.ts"
import { type Charge, type Counts, costMicros, inputTokensOf, outputTokensOf } from "./cost.ts"
import { type CallSize, mostOutputTokens } from "./hold.ts"
import { type Tariff, tariffFor } from "./tariff.ts"

/** A call, as it was priced when its hold was taken. */
export interface Quote {
  readonly policy: Policy
  readonly product: Product
  readonly tariff: Tariff
  readonly size: CallSize
  readonly heldMicros: Micros
}

/** What the provider said that a call used. */
export interface Report {
  readonly counts: Counts
  /** Part of the output. */
  readonly reasoningTokens: number
  /** The tier that served the call, null being the standard one; absent if the provider did not say. */
  readonly tier?: string | null | undefined
  /** Work that is billed on top of `counts`, perhaps at another model's price. */
  readonly extras: ReadonlyArray<{ readonly model: string | undefined; readonly counts: Counts }>
}

export type Ending =
  /** Never sent, or turned down by the provider. */
  | { readonly kind: "unbilled" }
  | { readonly kind: "reported"; readonly report: Report }
  /** A stream stopped before its usage came. `report` is whatever the provider had said by then. */
  | {
      readonly kind: "cut"
      readonly report: Report | null
      readonly seen: { readonly output: number; readonly webSearch: number; readonly fileSearch: number }
    }
  /** The provider may have done all of the work, and did not say how much that was. */
  | { readonly kind: "unknown" }

const estimatedInput = ({ size }: Quote): Counts => ({ input: size.inputTokens, audioInput: size.audioInputTokens })

const countsSoFar = (quote: Quote, { report, seen }: Extract<Ending, { kind: "cut" }>): Counts => {
  const known = report?.counts ?? estimatedInput(quote)
  const output = Math.min(Math.ceil(seen.output), mostOutputTokens(quote.policy, quote.size))
  return {
    ...known,
    output: Math.max(known.output ?? 0, output),
    webSearch: Math.max(known.webSearch ?? 0, seen.webSearch),
    fileSearch: Math.max(known.fileSearch ?? 0, seen.fileSearch),
  }
}

/** How a call's hold is closed. Work that the provider may bill is never settled at 0. */
export const outcomeOf = Effect.fnUntraced(function* (quote: Quote, ending: Ending) {
  if (ending.kind === "unbilled") return { status: "released" } as Outcome
  if (ending.kind === "unknown")
    return { status: "settled", amountMicros: Math.max(1, quote.heldMicros), estimated: true } as Outcome

  const { policy, product } = quote
  const { report } = ending
  const estimated = ending.kind === "cut"
  const tier = report?.tier === undefined ? product.tier : report.tier
  const work = [
    { model: undefined, counts: ending.kind === "cut" ? countsSoFar(quote, ending) : ending.report.counts },
    ...(report?.extras ?? []),
  ]
  const charges: Array<Charge> = []
  for (const { model = product.model, counts } of work) {
    const asQuoted = model === product.model && tier === product.tier
    const tariff = asQuoted ? null : yield* tariffFor(policy, { provider: product.provider, model, tier })
    charges.push({ tariff: tariff ?? quote.tariff, counts })
  }
  const total = (of: (counts: Counts) => number) => work.reduce((sum, { counts }) => sum + of(counts), 0)
  // What a cut stream showed says nothing of stored input or of speech, so there the hold is the better estimate.
  const unseen = (quote.size.hiddenInput && report === null) || quote.size.speaks
  const leastMicros = estimated ? Math.max(1, unseen ? quote.heldMicros : 0) : 0
  const outcome: Outcome = {
    status: "settled",
    amountMicros: Math.min(Math.max(costMicros(charges), leastMicros), MAX_AMOUNT_MICROS),
    estimated,
    usage: {
      inputTokens: total(inputTokensOf),
      outputTokens: total(outputTokensOf),
      cachedInputTokens: total(({ cacheRead = 0 }) => cacheRead),
      reasoningTokens: report?.reasoningTokens ?? 0,
    },
  }
  return outcome
})
