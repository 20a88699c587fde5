import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"

/** A signed EIP-3009 transfer. */
export interface Authorization {
  readonly asset: string
  readonly from: string
  readonly to: string
  readonly value: string
  readonly nonce: string
  /** Unix seconds. */
  readonly validBefore: number
  /** It cannot have been used before this. */
  readonly knownUnusedAtMs: number
}

/** `void` means that it can never move money. Anything short of proof, a failed read included, is `unknown`. */
export type Fate = { readonly is: "paid"; readonly transaction: string } | { readonly is: "void" | "unknown" }

export class Chain extends Context.Tag("spendgate/Chain")<
  Chain,
  { readonly fateOf: (authorization: Authorization) => Effect.Effect<Fate> }
>() {}
