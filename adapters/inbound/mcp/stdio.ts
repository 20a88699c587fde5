import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Runtime from "effect/Runtime"
import { callTool } from "./call-tool.ts"
import { progressTokenOf } from "./json-rpc.ts"
import { type McpServer, respond } from "./protocol.ts"
import { listen, write } from "./stdio-lines.ts"
import { CAPABILITIES, describeTool, INSTRUCTIONS, SERVER_INFO, type Tool } from "./tool.ts"

export interface StdioOptions<R> {
  readonly tools: ReadonlyArray<Tool<R>>
  readonly runtime: Runtime.Runtime<R>
  readonly mcpWaitSeconds: number | null
  /** Resolves when it is time to stop. */
  readonly stopping: Promise<void>
  readonly serverInfo?: { readonly name: string; readonly version: string }
}

/** Serves until `stopping`, and returns once every call in flight has been answered. */
export const serveStdio = async <R>({
  tools,
  runtime,
  mcpWaitSeconds,
  stopping,
  serverInfo = SERVER_INFO,
}: StdioOptions<R>): Promise<void> => {
  const setting = { transport: "stdio" as const, mcpWaitSeconds, stopping: Effect.promise(() => stopping) }
  const server: McpServer<R> = {
    identity: Effect.succeed({ capabilities: CAPABILITIES, serverInfo, instructions: INSTRUCTIONS }),
    methods: {
      "tools/list": () => Effect.sync(() => ({ result: { tools: tools.map(describeTool) } })),
      "tools/call": (request) =>
        Effect.map(callTool(tools, request, setting), ({ result }) => ({ result: { ...result } })),
    },
  }
  const answered = listen(async (message, signal) => {
    if (message.id === undefined) return null
    const responding = respond(server, {
      ...message,
      progressToken: progressTokenOf(message),
      notify: (notification) => write({ jsonrpc: "2.0", ...notification }),
      // With one client, an id is never in doubt, so any call can be cancelled.
      allowCancel: () => {},
    })
    const exit = await Runtime.runPromiseExit(runtime, responding, { signal })
    return Exit.isSuccess(exit) ? exit.value.response : null
  })
  await stopping
  await answered()
}
