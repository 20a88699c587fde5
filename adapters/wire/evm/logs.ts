import { type Address, type Client, type Hex, type LogTopic, pad, toHex } from "viem"
import { getBlock } from "viem/actions"
import type { BlockTime } from "./node.ts"

/** Hosted nodes limit the range of a log query, and a Worker the number of its requests. */
const PAGE_BLOCKS = 1000n
const MAX_PAGES = 10n
/** How far our clock may be ahead of the chain's. */
const SKEW_SECONDS = 120

const NEAR_BLOCKS = 128n

/** A block from shortly before `seconds`, found in a bounded number of reads however long ago that was. */
export const blockBefore = async (client: Client, head: BlockTime, seconds: bigint): Promise<BlockTime> => {
  let [low, high] = [head, head]
  for (let step = NEAR_BLOCKS; low.timestamp > seconds && low.number > 0n; step *= 16n) {
    high = low
    low = await getBlock(client, { blockNumber: low.number > step ? low.number - step : 0n })
  }
  for (let round = 0; round < 8 && low.timestamp < seconds && high.number - low.number > NEAR_BLOCKS; round++) {
    const guess =
      low.number + ((high.number - low.number) * (seconds - low.timestamp)) / (high.timestamp - low.timestamp)
    if (guess - low.number <= NEAR_BLOCKS) break
    // Aiming a little early makes a good guess the new lower bound.
    const block = await getBlock(client, { blockNumber: guess - NEAR_BLOCKS / 2n })
    if (block.timestamp > seconds) high = block
    else low = block
  }
  return low
}

export const topicOf = (address: string) => pad(address.toLowerCase() as Hex)

/** The mined logs that match, a page at a time, from shortly before `sinceMs`. */
export async function* logsSince(
  client: Client,
  head: BlockTime,
  sinceMs: number,
  filter: { readonly address: Address; readonly topics: Array<LogTopic> },
) {
  const first = await blockBefore(client, head, BigInt(Math.floor(sinceMs / 1000) - SKEW_SECONDS))
  const end = first.number + PAGE_BLOCKS * MAX_PAGES
  for (let start = first.number; start <= head.number && start < end; start += PAGE_BLOCKS) {
    const last = start + PAGE_BLOCKS <= head.number ? start + PAGE_BLOCKS - 1n : head.number
    const logs = await client.request({
      method: "eth_getLogs",
      params: [{ ...filter, fromBlock: toHex(start), toBlock: toHex(last) }],
    })
    yield logs.flatMap(({ removed, transactionHash: hash, blockNumber, logIndex, topics, data }) =>
      !removed && hash && blockNumber && logIndex
        ? [{ hash, block: BigInt(blockNumber), index: Number(logIndex), topics, data }]
        : [],
    )
  }
}
