import { serveAgent, stdioAgent } from "../../adapters/inbound/mcp/stdio-agent.ts"
import { type Env, read, secret, text, url } from "../service/setting.ts"
import { dataFolder } from "./data-folder.ts"
import { clientGone, keepHeapSmallest } from "./process.ts"
import { openService } from "./service.ts"

/** `spendgate mcp`: on a NullSpend deployment, on a SpendGate server, or on the data folder. */
export const serveMcp = async (env: Env, dataFlag: string | undefined): Promise<void> => {
  keepHeapSmallest()
  const stopping = clientGone()
  if (read(env, text("NULLSPEND_URL")) !== null)
    return (await import("./stdio-nullspend.ts")).serveOnNullSpend(env, stopping)
  const server = read(env, url("SPENDGATE_URL"))
  const key = read(env, secret("SPENDGATE_API_KEY"))
  if (server !== null) return (await import("../../adapters/inbound/mcp/stdio-relay.ts")).relayTo(server, key, stopping)

  const service = await openService(env, dataFolder(env, dataFlag))
  try {
    const agent = await service.run(stdioAgent(key))
    service.startUpkeep()
    stopping.then(service.endWaits)
    await service.run(serveAgent(agent, stopping))
  } finally {
    await service.close(2000)
  }
}
