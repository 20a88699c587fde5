import { createInterface } from "node:readline"
import { launch } from "../support/hosts.ts"

export const approved = ({ verdict }) => {
  if (verdict !== "approve") throw new Error(`expected an approval, not ${verdict}`)
}

/** Starts an MCP server on stdio, and waits for its list of tools. `call` gives a tool's result. */
export const listTools = async (bin, args) => {
  const server = launch(args, {}, bin)
  const open = new Map()
  createInterface(server.child.stdout).on("line", (line) => {
    const { id, result } = JSON.parse(line)
    open.get(id)?.(result)
  })
  const died = server.exited.then(({ stderr }) => Promise.reject(new Error(`the server exited: ${stderr}`)))
  const send = (message) => server.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
  const ask = (method, params) => {
    const id = open.size
    send({ id, method, params })
    return Promise.race([new Promise((answered) => open.set(id, answered)), died])
  }
  await ask("initialize", {
    protocolVersion: "2025-06-18",
    capabilities: {},
    clientInfo: { name: "bench", version: "1" },
  })
  send({ method: "notifications/initialized" })
  if ((await ask("tools/list")).tools.length === 0) throw new Error("no tools were listed")
  return {
    ...server,
    call: async (name, args) => JSON.parse((await ask("tools/call", { name, arguments: args })).content[0].text),
    stop: () => server.child.kill() && server.exited,
  }
}
