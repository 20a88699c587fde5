import * as Effect from "effect/Effect"
import type { ModelPrice, Policy } from "../../ports/model/policy.ts"
import { type Listing, Prices, type Product, type Provider, type Rates } from "../../ports/prices.ts"
import { oncePer } from "../ledger/memo.ts"

export type FullRates = { readonly [Kind in keyof Rates]-?: number }

/** Every rate of one product, by the size of a call's input. */
export type Tariff = (inputTokens: number) => FullRates

/** What each provider charges to write to its cache, as a multiple of the input rate, where no price says. */
const CACHE_WRITE: Readonly<Record<Provider, { fiveMinutes: number; oneHour: number }>> = {
  openai: { fiveMinutes: 1, oneHour: 1 },
  anthropic: { fiveMinutes: 1.25, oneHour: 2 },
}

/** A rate that is left out is never free. */
const filledIn = (provider: Provider, rates: Rates): FullRates => ({
  input: rates.input,
  output: rates.output,
  cacheRead: rates.cacheRead ?? rates.input,
  cacheWrite: rates.cacheWrite ?? rates.input * CACHE_WRITE[provider].fiveMinutes,
  cacheWrite1h: rates.cacheWrite1h ?? Math.max(rates.cacheWrite ?? 0, rates.input * CACHE_WRITE[provider].oneHour),
  audioInput: rates.audioInput ?? rates.input,
  audioOutput: rates.audioOutput ?? rates.output,
  webSearch: rates.webSearch ?? 0.01,
  fileSearch: rates.fileSearch ?? 0.0025,
})

const listingOf = (price: ModelPrice): Listing => ({
  rates: {
    input: price.input,
    output: price.output,
    cacheRead: price.cache_read,
    cacheWrite: price.cache_write,
    cacheWrite1h: price.cache_write_1h,
    audioInput: price.audio_input,
    audioOutput: price.audio_output,
    webSearch: price.search,
    fileSearch: price.search,
  },
  longContext: [],
})

const canonical = (name: string) => name.trim().toLowerCase()

const ownersPrices = oncePer(
  ({ prices = {} }: Policy) =>
    new Map(Object.entries(prices).map(([name, price]) => [canonical(name), listingOf(price)])),
)

/** What a product is called under `prices` in the policy. */
export const priceName = ({ model, tier }: Product): string => (tier === null ? model : `${model}@${tier}`)

/** The owner's price for the tier or the model, else the catalogue's, else the owner's `*`. Null if unpriced. */
export const tariffFor = Effect.fnUntraced(function* (
  policy: Policy,
  product: Product,
  size?: { readonly audioInputTokens: number; readonly speaks: boolean },
) {
  const owners = ownersPrices(policy)
  const listing =
    owners.get(canonical(priceName(product))) ??
    owners.get(canonical(product.model)) ??
    (yield* (yield* Prices).listing(product)) ??
    owners.get("*")
  if (listing === undefined) return null
  // Audio costs many times what text does, so a text rate is no price for it.
  const { audioInput, audioOutput } = listing.rates
  if ((size?.audioInputTokens && audioInput === undefined) || (size?.speaks && audioOutput === undefined)) return null
  const tariff: Tariff = (inputTokens) =>
    filledIn(
      product.provider,
      (listing.longContext.findLast((band) => inputTokens > band.aboveTokens) ?? listing).rates,
    )
  return tariff
})
