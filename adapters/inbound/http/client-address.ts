import type { IncomingMessage } from "node:http"
import { BlockList, isIP } from "node:net"
import * as Either from "effect/Either"

const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4")

/** A list of addresses and ranges; or the first entry that is neither. */
export const readProxies = (list: string): Either.Either<BlockList, string> => {
  const proxies = new BlockList()
  for (const entry of list.match(/[^\s,]+/g) ?? []) {
    const [address = "", bits = isIP(address) === 6 ? "128" : "32"] = entry.split("/")
    try {
      proxies.addSubnet(address, Number.parseInt(bits, 10), familyOf(address))
    } catch {
      return Either.left(entry)
    }
  }
  return Either.right(proxies)
}

/** Forwarding headers are anyone's to write, so they are believed only from trusted proxies. */
export const clientAddressReader = (proxies: BlockList | null): ((request: IncomingMessage) => string | null) => {
  if (proxies === null) return ({ socket }) => socket.remoteAddress ?? null
  const isProxy = (address: string) => isIP(address) !== 0 && proxies.check(address, familyOf(address))
  return ({ socket: { remoteAddress: peer = "" }, headers }) => {
    if (!isProxy(peer)) return peer
    // Each proxy appends the address that it saw, so everything left of the last stranger is that stranger's word.
    const hops = String(headers["x-forwarded-for"] ?? headers["cf-connecting-ip"] ?? peer)
      .split(",")
      .map((hop) => hop.trim())
    return hops.findLast((hop) => !isProxy(hop)) ?? hops[0] ?? peer
  }
}
