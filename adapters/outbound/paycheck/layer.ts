import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import { MerchantCheck } from "../../../ports/merchant-check.ts"
import { baseUrl } from "../http/base-url.ts"
import { type Fetcher, payCheck } from "./paycheck.ts"

export interface PayCheckOptions {
  readonly url: string
  readonly apiKey?: Redacted.Redacted | undefined
  /** A Worker's service binding, to use in place of the network. */
  readonly binding?: Fetcher | undefined
}

/** Asks PayCheck about merchants that are not plainly known. If it fails, the local rules decide. */
export const layerPayCheck = ({ url, apiKey, binding }: PayCheckOptions) =>
  Layer.effect(
    MerchantCheck,
    Effect.map(baseUrl("PayCheck's url", url), (url) =>
      payCheck({ url, apiKey: apiKey ?? null, bundleSecret: null }, binding),
    ),
  )
