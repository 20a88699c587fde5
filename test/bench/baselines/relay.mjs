// A relay with no gate, on the MCP SDK: one Streamable HTTP session in front of the stdio server that it is given.
import { createServer } from "node:http"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { Server } from "@modelcontextprotocol/sdk/server/index.js"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { CallToolRequestSchema } from "@modelcontextprotocol/sdk/types.js"

const upstream = new Client({ name: "relay", version: "1" })
await upstream.connect(new StdioClientTransport({ command: process.execPath, args: process.argv.slice(2) }))

const relay = new Server({ name: "relay", version: "1" }, { capabilities: { tools: {} } })
relay.setRequestHandler(CallToolRequestSchema, ({ params }) => upstream.callTool(params))
const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => "bench", enableJsonResponse: true })
await relay.connect(transport)

const http = createServer((request, response) => transport.handleRequest(request, response))
http.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${http.address().port}`))
