import {
  authorizationTypes,
  PERMIT2_ADDRESS,
  permit2WitnessTypes,
  uptoPermit2WitnessTypes,
  x402ExactPermit2ProxyAddress,
  x402UptoPermit2ProxyAddress,
} from "@x402/evm"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { type Address, hashTypedData, isHex, maxUint256, type TypedDataDefinition } from "viem"
import { field, isRecord } from "../../../ports/model/fields.ts"
import { pathText, problemsOf } from "../../../ports/model/parser.ts"
import { type Asset, findAsset, LowerAddress, type Terms } from "./assets.ts"
import { notSignable } from "./denial.ts"

export type TypedData = TypedDataDefinition<Record<string, unknown>, string>

/** What a signature would let its holder do. An `allowance` moves nothing without a `permit2` signature. */
export interface Signable extends Terms {
  readonly kind: "eip3009" | "permit2" | "allowance"
  /** The payee may take less than the amount. */
  readonly upto?: boolean
  readonly nonce: string
  /** Unix seconds. */
  readonly deadline: number
  /** Rebuilt from the checked values and our own definitions. This is what gets signed, never the caller's object. */
  readonly typedData: TypedData
}

interface Context {
  readonly payer: Address
  readonly assets: ReadonlyArray<Asset>
  readonly maxLifetimeSeconds: number
}

const Uint = field(Schema.Unknown, "must be a whole number that fits 256 bits", (value) => {
  const whole = typeof value === "bigint" || Number.isSafeInteger(value) || typeof value === "string"
  if (!whole || !/^(\d{1,78}|0x[0-9a-f]{1,64})$/i.test(String(value))) return undefined
  return BigInt(String(value)) <= maxUint256 ? BigInt(String(value)) : undefined
})

const Bytes32 = field(Schema.String, "must be 0x and 64 hex digits", (text) =>
  isHex(text) && text.length === 66 ? text.toLowerCase() : undefined,
)

const reader = <Message extends Schema.Struct.Fields>(message: Message) => {
  const schema = Schema.Struct({
    domain: Schema.Struct({ chainId: Uint, verifyingContract: LowerAddress }),
    message: Schema.Struct(message),
  })
  const decode = problemsOf(schema as unknown as Schema.Schema<typeof schema.Type, unknown>, "ignore")
  return (input: unknown) =>
    Either.getOrThrowWith(decode(input), ({ path, rule }) => notSignable(`${pathText(path)} ${rule}.`))
}

const knownAsset = ({ assets }: Context, chainId: bigint, address: Address) => {
  const asset = findAsset(assets, `eip155:${chainId}`, address)
  if (asset === undefined)
    throw notSignable(`Token ${address} on eip155:${chainId} is not an asset that the guard accepts.`)
  return asset
}

const tokenDomain = ({ name, version, address }: Asset, chainId: bigint) => ({
  name,
  version,
  chainId: Number(chainId),
  verifyingContract: address,
})

const checkPayer = ({ payer }: Context, from: Address) => {
  if (from !== payer) throw notSignable(`The payer is ${from}, not this account.`)
}

const readTransfer = reader({
  from: LowerAddress,
  to: LowerAddress,
  value: Uint,
  validAfter: Uint,
  validBefore: Uint,
  nonce: Bytes32,
})

const transfer = (input: unknown, context: Context, primaryType: string): Signable => {
  const { domain, message } = readTransfer(input)
  checkPayer(context, message.from)
  const asset = knownAsset(context, domain.chainId, domain.verifyingContract)
  const types = { [primaryType]: authorizationTypes.TransferWithAuthorization }
  return {
    kind: "eip3009",
    asset,
    payee: message.to,
    amountAtomic: message.value,
    nonce: message.nonce,
    deadline: Number(message.validBefore),
    typedData: { domain: tokenDomain(asset, domain.chainId), types, primaryType, message },
  }
}

/** Only these spenders are bound to pay the witness's payee. Any other could send the money where it likes. */
const X402_PROXIES = new Map<string, Record<string, unknown>>([
  [x402ExactPermit2ProxyAddress.toLowerCase(), permit2WitnessTypes],
  [x402UptoPermit2ProxyAddress.toLowerCase(), uptoPermit2WitnessTypes],
])

const readPermit2 = reader({
  permitted: Schema.Struct({ token: LowerAddress, amount: Uint }),
  spender: LowerAddress,
  nonce: Uint,
  deadline: Uint,
  witness: Schema.Struct({ to: LowerAddress, facilitator: Schema.optional(LowerAddress), validAfter: Uint }),
})

const permit2 = (input: unknown, context: Context, primaryType: string): Signable => {
  const { domain, message } = readPermit2(input)
  const types = X402_PROXIES.get(message.spender)
  if (types === undefined) throw notSignable(`The spender ${message.spender} is not one of x402's Permit2 proxies.`)
  return {
    kind: "permit2",
    upto: types === uptoPermit2WitnessTypes,
    asset: knownAsset(context, domain.chainId, message.permitted.token),
    payee: message.witness.to,
    amountAtomic: message.permitted.amount,
    nonce: String(message.nonce),
    deadline: Number(message.deadline),
    typedData: {
      domain: { name: "Permit2", chainId: Number(domain.chainId), verifyingContract: PERMIT2_ADDRESS },
      types,
      primaryType,
      message,
    },
  }
}

const PERMIT_TYPES = {
  Permit: [
    { name: "owner", type: "address" },
    { name: "spender", type: "address" },
    { name: "value", type: "uint256" },
    { name: "nonce", type: "uint256" },
    { name: "deadline", type: "uint256" },
  ],
}

const readPermit = reader({ owner: LowerAddress, spender: LowerAddress, value: Uint, nonce: Uint, deadline: Uint })

const allowance = (input: unknown, context: Context, primaryType: string): Signable => {
  const { domain, message } = readPermit(input)
  checkPayer(context, message.owner)
  if (message.spender !== PERMIT2_ADDRESS.toLowerCase())
    throw notSignable("An allowance outlives its deadline, so it may go only to Permit2.")
  const asset = knownAsset(context, domain.chainId, domain.verifyingContract)
  return {
    kind: "allowance",
    asset,
    payee: message.spender,
    amountAtomic: message.value,
    nonce: String(message.nonce),
    deadline: Number(message.deadline),
    typedData: { domain: tokenDomain(asset, domain.chainId), types: PERMIT_TYPES, primaryType, message },
  }
}

const READERS = new Map([
  ["TransferWithAuthorization", transfer],
  ["ReceiveWithAuthorization", transfer],
  ["PermitWitnessTransferFrom", permit2],
  ["Permit", allowance],
])

export const checkDeadline = ({ deadline }: Signable, maxLifetimeSeconds: number) => {
  const leftSeconds = deadline - Date.now() / 1000
  if (leftSeconds <= 0) throw notSignable("The payment's deadline has passed.")
  if (leftSeconds > maxLifetimeSeconds)
    throw notSignable(`The signature would stay valid for longer than maxLifetimeSeconds (${maxLifetimeSeconds}).`)
}

/** Throws `PaymentDenied` unless the request is a payment whose whole meaning is known. */
export const readSignable = (input: unknown, context: Context): Signable => {
  const primaryType = isRecord(input) ? String(input.primaryType) : ""
  const read = READERS.get(primaryType)
  if (read === undefined) throw notSignable(`The guarded account signs only ${[...READERS.keys()].join(", ")}.`)
  const signable = read(input, context, primaryType)
  // Equal hashes cover the domain and every type definition at once.
  if (!Either.getOrNull(Either.try(() => hashTypedData(input as TypedData) === hashTypedData(signable.typedData))))
    throw notSignable(`The domain or the type definitions are not those of ${primaryType} for this token.`)
  checkDeadline(signable, context.maxLifetimeSeconds)
  return signable
}

/** An allowance is signed only where it serves a Permit2 payment that is already held, and goes no further than it. */
export const servesPayment = (allowance: Signable, payment: Signable) =>
  payment.kind === "permit2" &&
  payment.asset === allowance.asset &&
  allowance.amountAtomic <= payment.amountAtomic &&
  allowance.deadline <= payment.deadline
