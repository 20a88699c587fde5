import { startNode } from "../support/hosts.ts"
import { mcpOverHttp, mcpOverStdio } from "../support/mcp.ts"
import { interleaved } from "./load.ts"
import { added, atMost, latencyOf } from "./row.ts"
import { baseline, startBaseline } from "./servers.ts"

const [ROUNDS, CALLS, WARM_UP] = [5, 300, 3000]

/** The SDK's client calls one free tool of one stdio server: directly, through the gate, and through a bare relay. */
export const toolCall = async (using) => {
  // The SDK's client adds a listener to one signal for each call, and Node would warn of every one.
  process.removeAllListeners("warning")
  const args = [baseline("one-tool")]
  const upstreams = { mcp: { one: { command: process.execPath, args } } }
  const ours = using(await startNode({ SPENDGATE_UPSTREAMS: JSON.stringify(upstreams) }))
  await ours.owner("PUT", "/policy", { tools: [{ server: "one", tool: "hello", price: 0 }] })
  const { key } = await ours.agent({ limit: 10 })
  const relay = using(await startBaseline("relay", args))
  const clients = [
    using(await mcpOverStdio({}, args)),
    using(await mcpOverHttp(ours.url, key, { path: "/mcp/one" })),
    using(await mcpOverHttp(relay.url)),
  ]
  const latency = (client, count) => async () => {
    const times = []
    while (times.length < count) {
      const startMs = performance.now()
      const { content } = await client.call({ name: "hello", arguments: {} })
      times.push(performance.now() - startMs)
      if (content[0].text !== "hello") throw new Error(`unexpected result: ${content[0].text}`)
    }
    return latencyOf(times)
  }
  for (const client of clients) await latency(client, WARM_UP)()
  const [direct, gated, relayed] = await interleaved(
    ROUNDS,
    clients.map((client) => latency(client, CALLS)),
  )
  if ((await ours.owner("GET", "/summary")).spends < WARM_UP + ROUNDS * CALLS)
    throw new Error("calls were not recorded")
  return [
    atMost(
      2,
      "A free tool call, added median latency, against an SDK relay with no gate",
      [added(gated, direct), added(relayed, direct)],
      "ms",
    ),
  ]
}
