import type { ModelPrice, PriceContext, TieredPrices } from "@pydantic/genai-prices"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { remember } from "../../../core/ledger/memo.ts"
import { type Listing, Prices, type Product, type Rates } from "../../../ports/prices.ts"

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
    input: rate("input_mtok"),
    output: rate("output_mtok"),
    cacheRead: rate("cache_read_mtok"),
    cacheWrite: rate("cache_write_mtok"),
    cacheWrite1h: rate("cache_write_1h_mtok"),
    audioInput: rate("input_audio_mtok"),
    audioCacheRead: rate("cache_audio_read_mtok"),
    audioOutput: rate("output_audio_mtok"),
    imageInput: rate("input_image_mtok"),
    imageOutput: rate("output_image_mtok"),
    videoInput: rate("input_video_mtok"),
    characters: rate("input_mchars"),
    seconds: rate("audio_hours", 3600 / 1_000_000),
    webSearch: rate("web_searches_kcount", 1000),
    fileSearch: rate("storage_searches_kcount", 1000),
    requests: rate("requests_kcount", 1000),
  }
}

const listingOf = (prices: ModelPrice): Listing => {
  const thresholds = new Set(Object.values(prices).flatMap((price) => tiersOf(price).map(({ start }) => start)))
  return {
    rates: ratesAt(prices, 0),
    longContext: [...thresholds]
      .sort((a, b) => a - b)
      .map((aboveTokens) => ({ aboveTokens, rates: ratesAt(prices, aboveTokens + 1) })),
  }
}

const listOf = ({ findProvider }: Catalogue, { provider, dialect }: Product) =>
  findProvider({ providerId: provider }) ?? findProvider({ providerId: dialect === "gemini" ? "google" : dialect })

const lookUp = (catalogue: Catalogue, product: Product, nowMs: number): Listing | null => {
  const providerId = listOf(catalogue, product)?.id ?? product.provider
  const at = (tier: string | null) => {
    const priceContext: PriceContext = tier === null ? {} : { service_tier: tier, speed: tier }
    return catalogue.calcPrice({}, product.model, { providerId, priceContext, timestamp: new Date(nowMs) })
  }
  const { tier } = product
  const found = at(tier)
  if (found === null) return null
  const listing = listingOf(found.model_price)
  // A model that is listed without a price is not free.
  if ((listing.rates.input ?? listing.rates.characters ?? listing.rates.seconds) === undefined) return null
  const tiers = (found.model.price_variants ?? []).flatMap(({ when }) => when.service_tier ?? when.speed ?? [])
  if (tier === null || tiers.includes(tier)) return listing
  // Anthropic's fast mode costs a multiple of every price that is listed, so none can stand in for it.
  if (product.dialect === "anthropic" && tier === "fast") return null
  return { ...listing, otherTiers: tiers.map((other) => listingOf(at(other)?.model_price ?? {})) }
}

const loaded = Effect.promise(() => import("@pydantic/genai-prices"))

/** The prices bundled with genai-prices, loaded on first use. */
export const cataloguePrices = () => {
  const cache = new Map<string, { listing: Listing | null; untilMs: number }>()
  return Prices.of({
    listing: Effect.fnUntraced(function* (product) {
      const nowMs = yield* Clock.currentTimeMillis
      const name = JSON.stringify([product.provider, product.dialect, product.model, product.tier])
      const cached = cache.get(name)
      if (cached !== undefined && nowMs < cached.untilMs) return cached.listing
      const listing = lookUp(yield* loaded, product, nowMs)
      return remember(cache, name, { listing, untilMs: nowMs - (nowMs % CACHE_MS) + CACHE_MS }).listing
    }),
    modelsBeside: (product) =>
      Effect.map(loaded, (catalogue) => listOf(catalogue, product)?.models.map(({ id }) => id) ?? []),
    providerAt: (url) => Effect.map(loaded, ({ findProvider }) => findProvider({ providerApiUrl: url })?.id ?? null),
  })
}
