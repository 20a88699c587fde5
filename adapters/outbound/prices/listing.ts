import type { ModelPrice, PriceContext, TieredPrices } from "@pydantic/genai-prices"
import type { Listing, Origin, Product, Rates } from "../../../ports/prices.ts"
import { asProvider, type Library, type PriceList } from "./format.ts"

/** One catalogue: the stored one, the bundled one or the supplement. */
export interface Shelf {
  readonly name: Origin["catalogue"]
  readonly lists: ReadonlyArray<PriceList>
}

const tiersOf = (price: number | TieredPrices | undefined) =>
  typeof price === "object" ? price.tiers.toSorted((a, b) => a.start - b.start) : []

const ratesAt = (prices: ModelPrice, inputTokens: number): Rates => {
  const rate = (name: string, per = 1) => {
    const price = prices[name]
    const value =
      typeof price === "object"
        ? (tiersOf(price).findLast(({ start }) => inputTokens > start)?.price ?? price.base)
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

/** The lists that may price a product, in order. A host such as Azure has its own, and then its vendors'. */
export const listsFor = ({ findProvider }: Library, shelves: ReadonlyArray<Shelf>, { provider, dialect }: Product) => {
  const named = (id: string) =>
    shelves.flatMap(({ name, lists }) => lists.filter((list) => list.id === id).map((list) => ({ name, list })))
  const own =
    [provider, findProvider({ providerId: provider })?.id ?? provider, dialect === "gemini" ? "google" : dialect]
      .map(named)
      .find((found) => found.length > 0) ?? []
  return { own, vendors: (own[0]?.list.fallback_model_providers ?? []).flatMap(named) }
}

export const lookUp = (library: Library, shelves: ReadonlyArray<Shelf>, product: Product, nowMs: number) => {
  const { own, vendors } = listsFor(library, shelves, product)
  for (const { name, list } of [...own, ...vendors]) {
    const at = (tier: string | null) => {
      const priceContext: PriceContext = tier === null ? {} : { service_tier: tier, speed: tier }
      const options = { provider: asProvider(list), priceContext, timestamp: new Date(nowMs) }
      return library.calcPrice({}, product.model, options)
    }
    const { tier } = product
    const found = at(tier)
    if (found === null) continue
    const page = name === "supplement" ? found.model.price_comments : list.pricing_urls?.[0]
    const origin = { catalogue: name, provider: list.id, model: found.model.id, page: page ?? null }
    const listing: Listing = { ...listingOf(found.model_price), origin }
    // A model that is listed without a price is not free.
    if ((listing.rates.input ?? listing.rates.characters ?? listing.rates.seconds) === undefined) return null
    const tiers = (found.model.price_variants ?? []).flatMap(({ when }) => when.service_tier ?? when.speed ?? [])
    if (tier === null || tiers.includes(tier)) return listing
    // Anthropic's fast mode costs a multiple of every price that is listed, so none can stand in for it.
    if (product.dialect === "anthropic" && tier === "fast") return null
    return { ...listing, otherTiers: tiers.map((other) => listingOf(at(other)?.model_price ?? {})) }
  }
  return null
}
