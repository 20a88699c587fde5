import { Server } from "@modelcontextprotocol/sdk/server/index.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import { CallToolRequestSchema, ErrorCode, ListToolsRequestSchema, McpError } from "@modelcontextprotocol/sdk/types.js"
import { CfWorkerJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/cfworker"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import {
  CAPABILITIES,
  defaultWaitSeconds,
  describeTool,
  INSTRUCTIONS,
  progressReporter,
  SERVER_INFO,
  type Tool,
} from "./tool.ts"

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
  const server = new Server(serverInfo, {
    capabilities: CAPABILITIES,
    instructions: INSTRUCTIONS,
    jsonSchemaValidator: new CfWorkerJsonSchemaValidator(),
  })
  const inFlight = new Set<Promise<unknown>>()

  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: tools.map(describeTool) }))
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, sendNotification }) => {
    const tool = tools.find(({ name }) => name === params.name)
    if (tool === undefined) throw new McpError(ErrorCode.InvalidParams, `There is no tool ${params.name.slice(0, 80)}.`)
    const progress = progressReporter(
      params._meta?.progressToken,
      (notification) => void sendNotification(notification).catch(() => {}),
    )
    const call = {
      args: params.arguments ?? {},
      transport: "stdio" as const,
      defaultWaitSeconds: defaultWaitSeconds(mcpWaitSeconds, progress.takesProgress),
      onWait: progress.onWait,
      stopping: Effect.promise(() => stopping),
    }
    const running = Runtime.runPromise(runtime, tool.run(call), { signal })
    inFlight.add(running)
    try {
      return { ...(await running).result }
    } finally {
      progress.stop()
      inFlight.delete(running)
    }
  })

  await server.connect(new StdioServerTransport())
  await stopping
  // Each turn of the event loop lets the SDK start the calls that it has read, or write the answers that are ready.
  do {
    await Promise.allSettled(inFlight)
    await new Promise(setImmediate)
  } while (inFlight.size > 0)
  await new Promise((resolve) => process.stdout.write("", resolve))
}
