import { PERMIT2_ADDRESS, x402UptoPermit2ProxyABI, x402UptoPermit2ProxyAddress } from "@x402/evm"
import * as Either from "effect/Either"
import { type Client, decodeFunctionData, getAddress, type Hex, isAddressEqual, parseAbi, toEventSelector } from "viem"
import { getTransaction, readContract } from "viem/actions"
import type { Authorization } from "../../../ports/chain.ts"
import { logsSince, topicOf } from "./logs.ts"
import { type BlockTime, connect, type NodeAddress, readTips } from "./node.ts"

const abi = parseAbi(["function nonceBitmap(address owner, uint256 word) view returns (uint256)"])

const TRANSFER = toEventSelector("Transfer(address,address,uint256)")

/** Transactions read in search of one payment. */
const MAX_READS = 50

export interface Permit extends Authorization {
  /** Set if the seller may take less than `value`. `transaction` is where its receipt says that it did: a hint, never proof. */
  readonly upto?: { readonly transaction?: string | undefined } | undefined
}

/** `taken` is given where the chain proves how much of an `upto` payment moved. */
export type PermitFate = { readonly is: "used"; readonly taken?: bigint } | { readonly is: "void" | "unknown" }

/** The amount for which this transaction settles this permit, if it is a direct call to x402's proxy that does. */
const amountSettledBy = async (client: Client, hash: Hex, { from, nonce }: Permit) => {
  const { to, input } = await getTransaction(client, { hash })
  if (to === null || !isAddressEqual(to, x402UptoPermit2ProxyAddress)) return null
  const call = Either.getOrNull(Either.try(() => decodeFunctionData({ abi: x402UptoPermit2ProxyABI, data: input })))
  const settles = (permit: { readonly nonce: bigint }, amount: bigint, owner: Hex) =>
    permit.nonce === BigInt(nonce) && isAddressEqual(owner, getAddress(from)) ? amount : null
  if (call?.functionName === "settle") return settles(call.args[0], call.args[1], call.args[2])
  return call?.functionName === "settleWithPermit" ? settles(call.args[1], call.args[2], call.args[3]) : null
}

/** A transfer to the payee may belong to any payment. Only the call that made it names the nonce. */
const findTaking = async (client: Client, head: BlockTime, permit: Permit) => {
  const filter = { address: getAddress(permit.asset), topics: [TRANSFER, topicOf(permit.from), topicOf(permit.to)] }
  const isHinted = ({ hash }: { readonly hash: Hex }) => Number(hash === permit.upto?.transaction)
  let reads = 0
  for await (const logs of logsSince(client, head, permit.knownUnusedAtMs, filter)) {
    for (const { hash, block, data } of logs.sort((a, b) => isHinted(b) - isHinted(a))) {
      if (++reads > MAX_READS) return null
      if ((await amountSettledBy(client, hash, permit)) === BigInt(data)) return { taken: BigInt(data), block }
    }
  }
  return null
}

/** Permit2 logs nothing when it spends a nonce, so a permit that was cancelled is `used` too. */
export const fateOfPermit = async (node: NodeAddress, permit: Permit): Promise<PermitFate> => {
  const nonce = BigInt(permit.nonce)
  const client = await connect(node)
  const { final, head } = await readTips(client)
  const word = await readContract(client, {
    address: PERMIT2_ADDRESS,
    abi,
    functionName: "nonceBitmap",
    args: [getAddress(permit.from), nonce >> 8n],
    blockNumber: head.number,
  })
  // A permit is still good in the very second of its deadline.
  if (((word >> (nonce & 255n)) & 1n) === 0n)
    return { is: final !== null && final.timestamp > permit.validBefore ? "void" : "unknown" }
  const taking = permit.upto === undefined ? null : await findTaking(client, head, permit)
  if (taking === null || taking.taken >= BigInt(permit.value)) return { is: "used" }
  // Until its block is final, a smaller settlement can still be replaced by the whole.
  return final !== null && final.number >= taking.block ? { is: "used", taken: taking.taken } : { is: "unknown" }
}
