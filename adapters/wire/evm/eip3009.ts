import { type Client, getAddress, type Hex, isAddressEqual, parseAbi, parseEventLogs, toEventSelector } from "viem"
import { getTransactionReceipt, readContract } from "viem/actions"
import type { Authorization, Fate } from "../../../ports/chain.ts"
import { logsSince, topicOf } from "./logs.ts"
import { type BlockTime, connect, type NodeAddress, readTips } from "./node.ts"

const abi = parseAbi([
  "function authorizationState(address authorizer, bytes32 nonce) view returns (bool)",
  "event Transfer(address indexed from, address indexed to, uint256 value)",
])

const USED = toEventSelector("AuthorizationUsed(address,bytes32)")
const CANCELED = toEventSelector("AuthorizationCanceled(address,bytes32)")

/** The event that spent the nonce. */
const findSpending = async (
  client: Client,
  head: BlockTime,
  { asset, from, nonce, knownUnusedAtMs }: Authorization,
) => {
  const topics = [[USED, CANCELED], topicOf(from), nonce as Hex]
  for await (const logs of logsSince(client, head, knownUnusedAtMs, { address: getAddress(asset), topics })) {
    const [log] = logs
    if (log !== undefined) return { ...log, canceled: log.topics[0] === CANCELED }
  }
  return null
}

/** A spent nonce proves nothing by itself: its owner can cancel it, or sign another transfer under it. */
export const fateOfAuthorization = async (node: NodeAddress, authorization: Authorization): Promise<Fate> => {
  const [asset, from, to] = [
    getAddress(authorization.asset),
    getAddress(authorization.from),
    getAddress(authorization.to),
  ]
  const client = await connect(node)
  const { final, head } = await readTips(client)
  const spent = await readContract(client, {
    address: asset,
    abi,
    functionName: "authorizationState",
    args: [from, authorization.nonce as Hex],
    blockNumber: head.number,
  })
  if (!spent) return { is: final !== null && final.timestamp >= authorization.validBefore ? "void" : "unknown" }

  const spending = await findSpending(client, head, authorization)
  if (spending === null) return { is: "unknown" }
  if (spending.canceled) return { is: final !== null && final.number >= spending.block ? "void" : "unknown" }

  // One transaction may carry many authorizations. Each is followed by its own transfer.
  const { logs } = await getTransactionReceipt(client, { hash: spending.hash })
  const after = logs.filter(({ address, logIndex }) => isAddressEqual(address, asset) && logIndex > spending.index)
  const matching = parseEventLogs({ abi, logs: after.slice(0, 1), args: { from, to } })
  return matching[0]?.args.value === BigInt(authorization.value)
    ? { is: "paid", transaction: spending.hash }
    : { is: "unknown" }
}
