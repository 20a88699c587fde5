import * as Schema from "effect/Schema"
import { type Address, isAddress } from "viem"
import { field, Text, Whole } from "../../../ports/model/fields.ts"

/** In lower case, so that addresses compare as text. */
export const LowerAddress = field(Schema.String, "must be 0x and 40 hex digits", (text) =>
  isAddress(text, { strict: false }) ? (text.toLowerCase() as Address) : undefined,
)

export const NETWORK = /^eip155:[1-9]\d{0,14}$/

export const Network = field(Schema.String, "must be a CAIP-2 id, such as eip155:8453", (text) =>
  NETWORK.test(text) ? text : undefined,
)

/** A token worth one US dollar. `name` and `version` are those of its EIP-712 domain. */
export const Asset = Schema.Struct({
  network: Network,
  address: LowerAddress,
  symbol: field(Schema.String, "must be 2 to 16 letters and digits", (text) => text.match(/^[a-z0-9]{2,16}$/i)?.[0]),
  decimals: Whole(0, 36),
  name: Text(200),
  version: Text(50),
})
export type Asset = typeof Asset.Type

const usdc = (chainId: number, address: Address, name = "USD Coin"): Asset => ({
  network: `eip155:${chainId}`,
  address: address.toLowerCase() as Address,
  symbol: "USDC",
  decimals: 6,
  name,
  version: "2",
})

export const USDC: ReadonlyArray<Asset> = [
  usdc(8453, "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"),
  usdc(84532, "0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC"),
  usdc(1, "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"),
  usdc(137, "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359"),
  usdc(42161, "0xaf88d065e77c8cC2239327C5EDb3A432268e5831"),
  usdc(43114, "0xB97EF9Ef8734C71904D8002F8b6Bc66Dd9c48a6E"),
]

export const findAsset = (assets: ReadonlyArray<Asset>, network: string, address: Address) =>
  assets.find((asset) => asset.network === network && asset.address === address)

/** What one approval is for. */
export interface Terms {
  readonly asset: Asset
  readonly payee: Address
  readonly amountAtomic: bigint
}

export const sameTerms = (a: Terms, b: Terms) =>
  a.asset === b.asset && a.payee === b.payee && a.amountAtomic === b.amountAtomic
