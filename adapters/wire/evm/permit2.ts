import { PERMIT2_ADDRESS } from "@x402/evm"
import { getAddress, parseAbi } from "viem"
import { readContract } from "viem/actions"
import type { Authorization } from "../../../ports/chain.ts"
import { connect, type NodeAddress, readTips } from "./node.ts"

const abi = parseAbi(["function nonceBitmap(address owner, uint256 word) view returns (uint256)"])

/** Permit2 logs nothing when it spends a nonce, so `used` is as much as can be known. */
export const fateOfPermit = async (
  node: NodeAddress,
  { from, nonce, validBefore }: Pick<Authorization, "from" | "nonce" | "validBefore">,
): Promise<{ readonly is: "used" | "void" | "unknown" }> => {
  const client = await connect(node)
  const { final, head } = await readTips(client)
  const word = await readContract(client, {
    address: PERMIT2_ADDRESS,
    abi,
    functionName: "nonceBitmap",
    args: [getAddress(from), BigInt(nonce) >> 8n],
    blockNumber: head.number,
  })
  if ((word >> (BigInt(nonce) & 255n)) & 1n) return { is: "used" }
  // A permit is still good in the very second of its deadline.
  return { is: final !== null && final.timestamp > validBefore ? "void" : "unknown" }
}
