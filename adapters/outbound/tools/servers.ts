import type { Transport } from "../../../ports/models.ts"
import type { ToolServers } from "../../../ports/tools.ts"
import type { ToolProgram, ToolServer } from "../../wire/upstreams.ts"
import type { Connect, Connection, Opening } from "./connection.ts"
import { sessionsWith } from "./sessions.ts"

export interface ToolHost {
  readonly transport: Transport
  /** Whether a connection or a timer may outlive the request that made it. In a Worker none may. */
  readonly lasting: boolean
  /** Absent where no program can be run. */
  readonly spawn?: (program: ToolProgram, opening: Opening) => Promise<Connection>
}

/** The official client is loaded at the first session, which many processes never open. */
const connectTo =
  (server: ToolServer, host: ToolHost): Connect =>
  async (opening) => {
    if ("url" in server) return (await import("./remote.ts")).connectRemote(server, host, opening)
    if (host.spawn === undefined) throw new Error("This host runs no programs.")
    return host.spawn(server, opening)
  }

export const makeToolServers = (servers: Iterable<ToolServer>, host: ToolHost): ToolServers => {
  const all = [...servers].map((server) => ({
    name: server.name,
    merchant: server.merchant,
    ...sessionsWith(server, connectTo(server, host), host.lasting),
  }))
  return {
    byName: new Map(all.map((each) => [each.name, each])),
    close: async () => void (await Promise.all(all.map(({ close }) => close()))),
  }
}
