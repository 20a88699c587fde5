import * as Effect from "effect/Effect"
import { Gate } from "../../../core/gate/service.ts"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import type { ToolServerFailed, ToolServerIdentity, ToolUpstream } from "../../../ports/tools.ts"
import { VERSION } from "../../wire/common.ts"
import { failureReply, type HttpFailure, type Incoming } from "../http/message.ts"
import type { Services } from "../http/route.ts"
import { CODE, RpcError } from "../mcp/json-rpc.ts"
import type { McpRequest, McpServer } from "../mcp/protocol.ts"
import { errorOf } from "../mcp/selling.ts"
import { callUpstream } from "./call.ts"
import { logFailure } from "./log.ts"
import { listenersFor } from "./notifications.ts"

/** Besides `tools/call`, only these pass. Any other method might spend where the gate cannot see. */
const READS = [
  "tools/list",
  "resources/list",
  "resources/templates/list",
  "resources/read",
  "prompts/list",
  "prompts/get",
  "completion/complete",
]

const LISTS = ["tools", "resources", "prompts"]

const GATED =
  "Calls to these tools pass through SpendGate, which may block one or ask a human first. Its reply then says what to do."

/** Only what the gate passes on is offered. */
const offered = ({ serverInfo, capabilities, instructions }: ToolServerIdentity) => ({
  serverInfo,
  capabilities: {
    ...Object.fromEntries(
      LISTS.flatMap((list) => {
        const own = capabilities[list]
        return isRecord(own) ? [[list, { listChanged: own.listChanged === true }]] : []
      }),
    ),
    ...("completions" in capabilities && { completions: {} }),
  },
  instructions: instructions ? `${instructions}\n\n${GATED}` : GATED,
})

/** For a server that is closed or down. Clients seldom try a failed handshake again, so it is its lists that say why. */
const unknownServer = (name: string): ToolServerIdentity => ({
  serverInfo: { name, version: VERSION },
  capabilities: Object.fromEntries(LISTS.map((list) => [list, {}])),
})

const listedTools = (result: JsonObject, lists: (name: string) => boolean): JsonObject => ({
  ...result,
  tools: (Array.isArray(result.tools) ? result.tools : []).filter((tool) => isRecord(tool) && lists(String(tool.name))),
})

/** An upstream as one agent sees it. */
export const relayFor = (incoming: Incoming, agent: ApiKey, server: ToolUpstream): McpServer<Services> => {
  const inRpc = <A>(effect: Effect.Effect<A, HttpFailure | ToolServerFailed | RpcError, Services>) =>
    Effect.catchAll(effect, (failure): Effect.Effect<never, RpcError> => {
      if (failure._tag === "RpcError") return failure
      if (failure._tag !== "ToolServerFailed")
        return Effect.flatMap(failureReply(failure), (reply) => errorOf(reply, incoming.origin))
      const { refusal, message } = failure
      if (refusal !== undefined) return new RpcError(refusal)
      return Effect.zipRight(
        logFailure(server, failure, { key_id: agent.id }),
        new RpcError({ code: CODE.internal, message }),
      )
    })

  const identity = Effect.flatMap(Gate.toolAccess(agent, server), ({ closed }) =>
    closed === null
      ? Effect.catchAll(server.sessionOf(agent.id).connect, (failure) =>
          Effect.as(logFailure(server, failure, { key_id: agent.id }), unknownServer(server.name)),
        )
      : Effect.succeed(unknownServer(server.name)),
  )

  const read = (request: McpRequest) =>
    Effect.flatMap(Gate.toolAccess(agent, server), ({ closed, lists }) => {
      if (closed !== null) {
        const message = `SpendGate has closed the tool server "${server.name}". ${closed.message}`
        return new RpcError({ code: CODE.invalidRequest, message, data: { reason_codes: [closed.code] } })
      }
      const { method } = request
      const { _meta, ...params } = request.params
      request.allowCancel()
      return inRpc(server.sessionOf(agent.id).read(method, params, listenersFor(request))).pipe(
        Effect.map((result) => ({ result: method === "tools/list" ? listedTools(result, lists) : result })),
      )
    })

  return {
    identity: inRpc(Effect.map(identity, offered)),
    namesClients: true,
    methods: {
      ...Object.fromEntries(READS.map((method) => [method, (request: McpRequest) => inRpc(read(request))])),
      "tools/call": (request) =>
        inRpc(Effect.map(callUpstream(incoming, agent, server, request), (result) => ({ result }))),
    },
  }
}
