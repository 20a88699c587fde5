import { type Client, createClient, HttpRequestError, http } from "viem"
import { getBlock, getChainId } from "viem/actions"

export interface NodeAddress {
  /** Often holds an API key, so it must appear in no message. */
  readonly rpcUrl: string
  /** CAIP-2, such as `eip155:8453`. */
  readonly network: string
  readonly signal?: AbortSignal | undefined
}

export interface BlockTime {
  readonly number: bigint
  /** Unix seconds. */
  readonly timestamp: bigint
}

class WrongChain extends Error {}

/** viem's own messages quote the URL. */
export const describeFailure = (error: unknown): string => {
  if (error instanceof WrongChain) return error.message
  if (error instanceof HttpRequestError)
    return error.status === undefined ? "the node is unreachable" : `the node answered HTTP ${error.status}`
  return `the node gave no usable answer (${error instanceof Error ? error.name : "unknown error"})`
}

/** A new client each time: viem shares pending requests within one, and a Worker may not share them between its requests. */
export const connect = async ({ rpcUrl, network, signal }: NodeAddress): Promise<Client> => {
  const transport = http(rpcUrl, {
    retryCount: 0,
    fetchFn: (url, init) =>
      fetch(url, { ...init, signal: AbortSignal.any([signal, init?.signal].filter((each) => each != null)) }),
  })
  const client = createClient({ transport, ccipRead: false })
  // On another chain, every authorization looks unused.
  const served = `eip155:${await getChainId(client)}`
  if (served !== network) throw new WrongChain(`the node serves ${served}, not ${network}`)
  return client
}

/**
 * The last block that can never be replaced, and the latest. A nonce that is unused at the latest was unused at the final
 * one too, so no old state is needed, which most nodes do not keep. That holds only if they are read in this order.
 */
export const readTips = async (client: Client): Promise<{ final: BlockTime | null; head: BlockTime }> => {
  // A node that knows no final block can still prove a payment, though never an expiry.
  const final = await getBlock(client, { blockTag: "finalized" }).catch(() => null)
  const head = await getBlock(client)
  return { final: final !== null && final.number <= head.number ? final : null, head }
}
