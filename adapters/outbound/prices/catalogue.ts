import type { ModelPrice, PriceContext, TieredPrices } from "@pydantic/genai-prices"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { remember } from "../../../core/ledger/memo.ts"
import { type Listing, Prices, type Product, type Provider, type Rates } from "../../../ports/prices.ts"

type Catalogue = typeof import("@pydantic/genai-prices")

/** List prices change on a date or, for a few hosts, at a time of day. */
const CACHE_MS = 60_000

const tiersOf = (price: number | TieredPrices | undefined) => (typeof price === "object" ? price.tiers : [])

const ratesAt = (prices: ModelPrice, inputTokens: number): Rates => {
  const rate = (name: string, per = 1) => {
    const price = prices[name]
    const value =
      typeof price === "object"
        ? (price.tiers.findLast(({ start }) => inputTokens > start)?.price ?? price.base)
        : price
    return value === undefined ? undefined : value / per
  }
  return {
    input: rate("input_mtok") ?? 0,
    output: rate("output_mtok") ?? 0,
    cacheRead: rate("cache_read_mtok"),
    cacheWrite: rate("cache_write_mtok"),
    cacheWrite1h: rate("cache_write_1h_mtok"),
    audioInput: rate("input_audio_mtok"),
    audioOutput: rate("output_audio_mtok"),
    webSearch: rate("web_searches_kcount", 1000),
    fileSearch: rate("storage_searches_kcount", 1000),
  }
}

const lookUp = (catalogue: Catalogue, upstreamUrl: string, { provider, model, tier }: Product, nowMs: number) => {
  const providerId = catalogue.findProvider({ providerApiUrl: `${upstreamUrl}/v1` })?.id ?? provider
  const priceContext: PriceContext = tier === null ? {} : { service_tier: tier, speed: tier }
  const found = catalogue.calcPrice({}, model, { providerId, priceContext, timestamp: new Date(nowMs) })
  // A model that is listed without a price for its tokens is not free.
  if (found?.model_price.input_mtok === undefined) return null
  // Anthropic's fast mode costs a multiple of the standard price, so that price cannot stand in for it.
  const listsFast = found.model.price_variants?.some(({ when }) => Object.values(when).includes("fast"))
  if (provider === "anthropic" && tier === "fast" && !listsFast) return null
  const prices = found.model_price
  const thresholds = new Set(Object.values(prices).flatMap((price) => tiersOf(price).map(({ start }) => start)))
  const listing: Listing = {
    rates: ratesAt(prices, 0),
    longContext: [...thresholds]
      .sort((a, b) => a - b)
      .map((aboveTokens) => ({ aboveTokens, rates: ratesAt(prices, aboveTokens + 1) })),
  }
  return listing
}

/** The prices bundled with genai-prices, loaded on first use. An upstream that it knows is priced by its own list. */
export const cataloguePrices = (upstreamUrls: Readonly<Record<Provider, string>>) => {
  const cache = new Map<string, { listing: Listing | null; untilMs: number }>()
  return Prices.of({
    listing: Effect.fnUntraced(function* (product) {
      const nowMs = yield* Clock.currentTimeMillis
      const name = JSON.stringify([product.provider, product.model, product.tier])
      const cached = cache.get(name)
      if (cached !== undefined && nowMs < cached.untilMs) return cached.listing
      const catalogue = yield* Effect.promise(() => import("@pydantic/genai-prices"))
      const listing = lookUp(catalogue, upstreamUrls[product.provider], product, nowMs)
      return remember(cache, name, { listing, untilMs: nowMs - (nowMs % CACHE_MS) + CACHE_MS }).listing
    }),
  })
}
