import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { MerchantLookup } from "./model/score.ts"

/** An outside opinion of a payee. A failed lookup is an answer that names its cause. */
export class MerchantCheck extends Context.Tag("spendgate/MerchantCheck")<
  MerchantCheck,
  { readonly check: (target: string) => Effect.Effect<MerchantLookup> }
>() {}
