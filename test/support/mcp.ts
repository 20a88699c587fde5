import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import { BIN, OFFLINE } from "./hosts.ts"

const connect = async (transport) => {
  const client = new Client({ name: "test", version: "1" })
  await client.connect(transport)
  /** A tool call that must succeed. Gives its JSON. */
  const use = async (name, args, options) => {
    const result = await client.callTool({ name, arguments: args }, undefined, options)
    if (result.isError) throw new Error(`${name}: ${result.content[0].text}`)
    return JSON.parse(result.content[0].text)
  }
  return { client, use, close: () => client.close() }
}

export const mcpOverHttp = (url, key, options = {}) =>
  connect(
    new StreamableHTTPClientTransport(new URL(`${url}/mcp`), {
      requestInit: { headers: key ? { authorization: `Bearer ${key}` } : {} },
      ...options,
    }),
  )

export const mcpOverStdio = (env, args = [BIN, "mcp"]) =>
  connect(new StdioClientTransport({ command: process.execPath, args, env: { ...OFFLINE, ...env } }))
