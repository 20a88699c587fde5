// A one-tool server on the MCP SDK, loaded from node_modules.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"

const server = new McpServer({ name: "one-tool", version: "1" })
server.registerTool("hello", { description: "Says hello." }, () => ({ content: [{ type: "text", text: "hello" }] }))
await server.connect(new StdioServerTransport())
