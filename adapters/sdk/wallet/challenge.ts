import { decodePaymentRequiredHeader, MAX_CONTROL_PLANE_RESPONSE_BYTES, readLimitedText } from "@x402/core/http"
import { EVM_NETWORK_CHAIN_ID_MAP } from "@x402/evm/v1"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { field, isRecord, type JsonObject, nestsWithin } from "../../../ports/model/fields.ts"
import { pathText, problemsOf } from "../../../ports/model/parser.ts"
import { type Asset, findAsset, LowerAddress, Network, type Terms } from "./assets.ts"
import { PaymentDenied } from "./denial.ts"

export interface Offer extends Terms {
  readonly version: 1 | 2
  readonly scheme: "exact" | "upto"
  readonly timeoutSeconds: number
  /** It is settled before the seller does the work. */
  readonly paysFirst: boolean
  /** As the seller wrote them, to be echoed. */
  readonly raw: JsonObject
  readonly challenge: JsonObject
}

const MAX_OFFERS = 100

const badChallenge = (...reasons: Array<string>) => new PaymentDenied("bad_challenge", reasons)

// No rule quotes the seller's text, which would end up before a model.
const OneOf = <const W extends string>(...words: Array<W>) =>
  field(Schema.String, `must be ${words.join(" or ")}`, (text) => words.find((word) => word === text))

const Atomic = field(Schema.String, "must be a string of digits", (text) => text.match(/^\d{1,77}$/)?.[0])

const V1_CHAINS = new Map(Object.entries(EVM_NETWORK_CHAIN_ID_MAP))

const common = {
  asset: LowerAddress,
  payTo: LowerAddress,
  maxTimeoutSeconds: field(Schema.Number, "must be a whole number above 0", (seconds) =>
    Number.isSafeInteger(seconds) && seconds > 0 ? seconds : undefined,
  ),
  extra: Schema.optionalWith(
    Schema.Struct({
      assetTransferMethod: Schema.optionalWith(OneOf("eip3009", "permit2"), { nullable: true }),
      paymentFlow: Schema.optionalWith(OneOf("authorization", "upfront", "escrow"), { nullable: true }),
      facilitatorAddress: Schema.optionalWith(LowerAddress, { nullable: true }),
    }),
    { nullable: true },
  ),
}

const V1Network = field(Schema.String, "must be the name of an EVM network", (name) =>
  V1_CHAINS.has(name) ? `eip155:${V1_CHAINS.get(name)}` : undefined,
)

const readV1 = problemsOf(
  Schema.Struct({ scheme: OneOf("exact"), network: V1Network, maxAmountRequired: Atomic, ...common }),
  "ignore",
)
const readV2 = problemsOf(
  Schema.Struct({ scheme: OneOf("exact", "upto"), network: Network, amount: Atomic, ...common }),
  "ignore",
)

const readOffer = (challenge: JsonObject, raw: unknown, assets: ReadonlyArray<Asset>): Either.Either<Offer, string> => {
  if (!isRecord(raw)) return Either.left("is not an object")
  const version = challenge.x402Version === 1 ? 1 : 2
  const read =
    version === 1 ? Either.map(readV1(raw), (offer) => ({ ...offer, amount: offer.maxAmountRequired })) : readV2(raw)
  if (Either.isLeft(read)) return Either.left(`is refused: ${pathText(read.left.path)} ${read.left.rule}`)
  const { scheme, network, amount, payTo, maxTimeoutSeconds, extra } = read.right
  const asset = findAsset(assets, network, read.right.asset)
  if (asset === undefined)
    return Either.left(
      `is in ${read.right.asset} on ${network}, which the guard does not accept (see its options networks and assets)`,
    )
  if (scheme === "upto" && extra?.facilitatorAddress === undefined) return Either.left("lacks extra.facilitatorAddress")
  return Either.right({
    version,
    scheme,
    asset,
    payee: payTo,
    amountAtomic: BigInt(amount),
    timeoutSeconds: maxTimeoutSeconds,
    paysFirst: (extra?.paymentFlow ?? "authorization") !== "authorization",
    raw,
    challenge,
  })
}

/** Tokens differ in their decimals, so each amount is scaled by the other's. */
const byPrice = (a: Offer, b: Offer) =>
  Number(a.amountAtomic * 10n ** BigInt(b.asset.decimals) - b.amountAtomic * 10n ** BigInt(a.asset.decimals))

export type Offers = readonly [Offer, ...Array<Offer>]

/** The offers that the guard can pay, cheapest first and then in the seller's order. Those that pay first come last. */
export const offersIn = (challenge: unknown, assets: ReadonlyArray<Asset>): Offers => {
  if (!isRecord(challenge) || !nestsWithin(challenge, 40)) throw badChallenge("The seller's challenge cannot be read.")
  if (challenge.x402Version !== 1 && challenge.x402Version !== 2) throw badChallenge("x402Version must be 1 or 2.")
  const { accepts } = challenge
  if (!Array.isArray(accepts) || accepts.length === 0 || accepts.length > MAX_OFFERS)
    throw badChallenge(`The seller's challenge must list 1 to ${MAX_OFFERS} offers.`)
  const read = accepts.map((raw) => readOffer(challenge, raw, assets))
  const [best, ...others] = read
    .flatMap((each) => (Either.isRight(each) ? [each.right] : []))
    .sort((a, b) => Number(a.paysFirst) - Number(b.paysFirst) || byPrice(a, b))
  if (best !== undefined) return [best, ...others]
  throw badChallenge(...read.flatMap((each, index) => (Either.isLeft(each) ? `Offer ${index + 1} ${each.left}.` : [])))
}

/** A response is either a 402 that demands an x402 payment, or the caller's answer. */
export const readChallenge = async (response: Response, assets: ReadonlyArray<Asset>) => {
  if (response.status !== 402) return response
  const header = response.headers.get("payment-required")
  if (header !== null) {
    await response.body?.cancel()
    return offersIn(Either.getOrNull(Either.try(() => decodePaymentRequiredHeader(header))), assets)
  }
  const text = await readLimitedText(response, MAX_CONTROL_PLANE_RESPONSE_BYTES)
  const body: unknown = Either.getOrNull(Either.try(() => JSON.parse(text)))
  return isRecord(body) && body.x402Version === 1 ? offersIn(body, assets) : new Response(text, response)
}
