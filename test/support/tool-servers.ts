import { readFileSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { standIn, tempFolder } from "./hosts.ts"
import { toolServer } from "./tool-server.mjs"

export const SHOP_KEY = "sk_shop_0123456789abcdef"

/** The test server as a child process. `entry` is for SPENDGATE_UPSTREAMS, and `notes()` what the server has seen. */
export const childShop = (...args) => {
  const NOTES = join(tempFolder(), "notes")
  writeFileSync(NOTES, "")
  return {
    entry: {
      command: process.execPath,
      args: [resolve("test/support/tool-server.mjs"), ...args],
      env: { NOTES, SHOP_KEY },
    },
    notes: () => readFileSync(NOTES, "utf8").split("\n").filter(Boolean).map(JSON.parse),
    stop: () => {},
  }
}

/** The same over Streamable HTTP, with sessions. */
export const httpShop = async () => {
  const [notes, sessions] = [[], new Map()]
  const state = { hung: false }
  const http = await standIn(async (request, response) => {
    if (state.hung) return
    if (request.headers.authorization !== `Bearer ${SHOP_KEY}`) return response.writeHead(401).end()
    const id = request.headers["mcp-session-id"]
    if (id !== undefined && !sessions.has(id)) return response.writeHead(404).end()
    const transport =
      sessions.get(id) ??
      new StreamableHTTPServerTransport({
        sessionIdGenerator: () => crypto.randomUUID(),
        onsessioninitialized: (made) => sessions.set(made, transport),
        onsessionclosed: (ended) => sessions.delete(ended),
      })
    const crash = () => {
      sessions.delete(transport.sessionId)
      transport.close()
    }
    if (id === undefined) await toolServer((event) => notes.push(event), crash).connect(transport)
    await transport.handleRequest(request, response, request.body ? JSON.parse(request.body) : undefined)
  })
  const entry = { url: `${http.url}/mcp`, headers: { authorization: `Bearer ${SHOP_KEY}` } }
  return { ...http, entry, sessions, state, notes: () => notes }
}

/** Entries and rules for a server of this kind: `get_*` is free, a refund is in cents, and the rest cost $1. */
export const shopPolicy = (...servers) => ({
  tools: servers.flatMap((server) => [
    { server, tool: "get_*", price: 0 },
    { server, tool: "refund", amount: { path: "amount", unit: "cents" }, category: "refund" },
    ...["slow", "hang", "fail", "refuse", "crash"].map((tool) => ({ server, tool, price: 1 })),
  ]),
  rules: [{ name: "small", effect: "approve", source: "tool", amount_up_to: 10, skip_allowance: true }],
})

/** An agent that speaks plain JSON-RPC to one gated server. */
export const toolAgent = async (server, name, details) => {
  const agent = await server.agent(details)
  const rpc = (method, params, headers) =>
    agent.post(`/mcp/${name}`, { jsonrpc: "2.0", id: 1, method, params }, headers)
  const call = async (tool, args, headers) =>
    (await rpc("tools/call", { name: tool, arguments: args }, headers)).body.result
  const own = async (path) => (await server.owner("GET", path)).data.filter(({ key_id }) => key_id === agent.id)
  return {
    ...agent,
    rpc,
    call,
    use: async (tool, args) => JSON.parse((await call(tool, args)).content[0].text),
    spends: async () => (await own(`/spends?key_id=${agent.id}`)).reverse(),
    pending: () => own("/actions?status=pending"),
  }
}
