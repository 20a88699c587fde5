import type { IncomingMessage } from "node:http"
import { BlockList, isIP } from "node:net"
import { type Env, SetupError, setting } from "../../../hosts/service/env.ts"

const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4")

/** Forwarding headers are anyone's to write, so they are believed only from the proxies in TRUSTED_PROXIES. */
export const clientAddressReader = (env: Env): ((request: IncomingMessage) => string | null) => {
  const entries = setting(env, "TRUSTED_PROXIES")
    ?.split(/[\s,]+/)
    .filter(Boolean)
  if (entries === undefined) return ({ socket }) => socket.remoteAddress ?? null
  const proxies = new BlockList()
  for (const entry of entries) {
    const [address = "", bits = isIP(address) === 6 ? "128" : "32"] = entry.split("/")
    try {
      proxies.addSubnet(address, Number.parseInt(bits, 10), familyOf(address))
    } catch {
      throw new SetupError(
        `TRUSTED_PROXIES must list addresses or ranges, such as 127.0.0.1,10.0.0.0/8; ${JSON.stringify(entry)} is neither.`,
      )
    }
  }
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
