import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { Product } from "../../ports/prices.ts"
import type { Charge } from "./cost.ts"
import { type CallSize, holdMicros, mostOutputTokens } from "./hold.ts"
import { type Tariff, tariffFor } from "./tariff.ts"

const MIN_OUTPUT_TOKENS = 4096

/** What a request asks for. */
export interface Order {
  readonly product: Product
  readonly size: CallSize
  /** Other models that the request allows to serve it, each with its own cap if it has one. */
  readonly fallbacks?: ReadonlyArray<{ readonly product: Product; readonly outputCap?: number | undefined }>
}

/** A call, as it was priced when its hold was taken. */
export interface Quote {
  readonly policy: Policy
  readonly product: Product
  readonly tariff: Tariff
  readonly size: CallSize
  readonly heldMicros: Micros
  /** The hold, were the call's output cap this instead. */
  readonly holdAt: (outputCap: number | null) => Micros
  /** The cap that must be written into the request, for each choice; null to send it as it came. */
  readonly imposedCap: number | null
}

/** Holds for the dearest model that may serve the call. The left is the product that has no price. */
export const quoteOf = Effect.fnUntraced(function* (policy: Policy, { product, size, fallbacks = [] }: Order) {
  const unpriced = (what: Product): Either.Either<Quote, Product> => Either.left(what)
  const tariff = yield* tariffFor(policy, product, size)
  if (tariff === null) return unpriced(product)
  const candidates: Array<{ tariff: Tariff; outputCap?: number | undefined }> = [{ tariff }]
  for (const fallback of fallbacks) {
    const theirs = yield* tariffFor(policy, fallback.product, size)
    if (theirs === null) return unpriced(fallback.product)
    candidates.push({ tariff: theirs, outputCap: fallback.outputCap })
  }
  const extras: Array<Charge> = []
  for (const { model, counts } of size.extras ?? []) {
    const tool = { ...product, model: model ?? product.model, tier: null, unmapped: false }
    const theirs = model === undefined ? tariff : yield* tariffFor(policy, tool)
    if (theirs === null) return unpriced(tool)
    extras.push({ tariff: theirs, counts })
  }
  const holdAt = (cap: number | null) =>
    Math.max(
      ...candidates.map(({ tariff, outputCap = cap }) => holdMicros(policy, tariff, { ...size, outputCap }, extras)),
    )
  const fills = policy.output_cap === "fit" && size.outputCap === null && size.leastCap !== null
  const imposedCap = fills ? Math.max(mostOutputTokens(policy, size) / size.choices, size.leastCap ?? 1) : null
  const quote: Quote = {
    policy,
    product,
    tariff,
    size,
    holdAt,
    imposedCap,
    heldMicros: holdAt(imposedCap ?? size.outputCap),
  }
  return Either.right(quote) as Either.Either<Quote, Product>
})

const leastUsefulCap = ({ policy, size }: Quote) =>
  Math.max(policy.min_output_tokens ?? MIN_OUTPUT_TOKENS, size.leastCap ?? 1)

/** The least that `output_cap: "fit"` can make of a call's hold. */
export const leastHoldMicros = (quote: Quote): Micros =>
  quote.size.leastCap === null ? quote.heldMicros : Math.min(quote.heldMicros, quote.holdAt(leastUsefulCap(quote)))

/** With `output_cap: "fit"`, the call with the highest cap that `roomMicros` pays for. Null if no useful cap does. */
export const fitted = (quote: Quote, roomMicros: Micros): Quote | null => {
  const { policy, size, holdAt } = quote
  if (policy.output_cap !== "fit" || size.leastCap === null) return null
  let fits = leastUsefulCap(quote)
  let over = quote.imposedCap ?? size.outputCap ?? 0
  if (fits >= over || holdAt(fits) > roomMicros || quote.heldMicros <= roomMicros) return null
  while (over - fits > 1) {
    const middle = Math.floor((fits + over) / 2)
    if (holdAt(middle) <= roomMicros) fits = middle
    else over = middle
  }
  return { ...quote, size: { ...size, outputCap: fits }, imposedCap: fits, heldMicros: holdAt(fits) }
}
