import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"

export type Provider = "openai" | "anthropic"

/** Dollars per million tokens, and dollars per search. Core fills in the rates that are not given. */
export interface Rates {
  readonly input: number
  readonly output: number
  readonly cacheRead?: number | undefined
  readonly cacheWrite?: number | undefined
  readonly cacheWrite1h?: number | undefined
  readonly audioInput?: number | undefined
  readonly audioOutput?: number | undefined
  readonly webSearch?: number | undefined
  readonly fileSearch?: number | undefined
}

export interface Listing {
  readonly rates: Rates
  /** Ascending. A call with more input than a band's threshold is priced by that band throughout. */
  readonly longContext: ReadonlyArray<{ readonly aboveTokens: number; readonly rates: Rates }>
}

export interface Product {
  readonly provider: Provider
  readonly model: string
  /** Such as `flex`, `priority` or `fast`; null for the standard one. */
  readonly tier: string | null
}

export class Prices extends Context.Tag("spendgate/Prices")<
  Prices,
  {
    /** The list price today; null if there is none. */
    readonly listing: (product: Product) => Effect.Effect<Listing | null>
  }
>() {}
