// A tool server on the official SDK, which does on demand whatever a real one may. Run as a program, it serves stdio.
import { appendFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { Server } from "@modelcontextprotocol/sdk/server/index.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import * as mcp from "@modelcontextprotocol/sdk/types.js"

const text = (value) => ({ content: [{ type: "text", text: JSON.stringify(value) }] })

const PAGE = 4

/** `note` is told of each call and each cancellation. `crash` ends the server in the middle of a call. */
export const toolServer = (note, crash) => {
  const id = crypto.randomUUID()
  const server = new Server(
    { name: "shop", version: "3" },
    {
      capabilities: { tools: { listChanged: true }, resources: { subscribe: true }, prompts: {}, logging: {} },
      instructions: "Refund with care.",
    },
  )
  const tools = {
    refund: (args) => ({ ...text(args), structuredContent: { refunded: args.amount }, _meta: { receipt: "r1" } }),
    get_echo: async (args) => text(await sleep(args.ms ?? 0, args)),
    get_session: () => text({ id, pid: process.pid, env: process.env, offered: server.getClientCapabilities() }),
    get_large: ({ bytes }) => text("x".repeat(bytes)),
    get_more: async (_, { sendNotification }) => {
      tools.get_added = () => text("added")
      await sendNotification({ method: "notifications/tools/list_changed" })
      return text("ok")
    },
    slow: async ({ steps, ms }, { sendNotification, _meta: { progressToken } }) => {
      for (let progress = 1; progress <= steps; progress++) {
        await sendNotification({ method: "notifications/progress", params: { progressToken, progress, total: steps } })
        await sleep(ms)
      }
      return text("done")
    },
    hang: ({ who }, { signal }) => new Promise(() => signal.addEventListener("abort", () => note({ cancelled: who }))),
    fail: () => ({ ...text("declined"), isError: true }),
    refuse: () => Promise.reject(new mcp.McpError(-32602, "no such charge", { charge: "ch_1" })),
    crash: () => new Promise(crash),
    unlisted: () => text("ran"),
  }
  server.setRequestHandler(mcp.ListToolsRequestSchema, ({ params }) => {
    const [names, from] = [Object.keys(tools), Number(params?.cursor ?? 0)]
    const page = names.slice(from, from + PAGE).map((name) => ({
      name,
      inputSchema: { type: "object", ...(name === "refund" && { properties: { amount: { type: "integer" } } }) },
      annotations: { readOnlyHint: true, destructiveHint: false },
    }))
    return { tools: page, ...(from + PAGE < names.length && { nextCursor: String(from + PAGE) }) }
  })
  server.setRequestHandler(mcp.CallToolRequestSchema, ({ params }, extra) => {
    note({ call: params.name, args: params.arguments, meta: Object.keys(params._meta ?? {}) })
    return tools[params.name](params.arguments, extra)
  })
  server.setRequestHandler(mcp.ListResourcesRequestSchema, () => ({ resources: [{ uri: "shop://a", name: "a" }] }))
  server.setRequestHandler(mcp.ReadResourceRequestSchema, ({ params: { uri } }) => ({
    contents: [{ uri, text: "terms" }],
  }))
  server.setRequestHandler(mcp.ListPromptsRequestSchema, () => ({ prompts: [{ name: "greet" }] }))
  server.setRequestHandler(mcp.GetPromptRequestSchema, ({ params }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Hello ${params.arguments.who}` } }],
  }))
  return server
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { NOTES, SHOP_KEY } = process.env
  const note = (event) => {
    console.error(JSON.stringify(event))
    if (NOTES) appendFileSync(NOTES, `${JSON.stringify(event)}\n`)
  }
  console.error(`starting with ${SHOP_KEY}`)
  // A server that does not end with its input.
  if (process.argv.includes("--stubborn")) setInterval(() => {}, 1000)
  await toolServer(note, () => process.exit(1)).connect(new StdioServerTransport())
}
