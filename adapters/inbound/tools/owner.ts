import * as Effect from "effect/Effect"
import { Policies } from "../../../core/policy/service.ts"
import { type OfferedTool, reviewTools } from "../../../core/policy/tool-review.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { isRecord } from "../../../ports/model/fields.ts"
import { ToolServerFailed, type ToolServers, type ToolSession } from "../../../ports/tools.ts"
import { errorBody } from "../../wire/common.ts"
import { ownerApi } from "../../wire/owner-api.ts"
import { presentToolReview } from "../../wire/tool-review.ts"
import { json } from "../http/message.ts"
import { callerOf, type Route, route } from "../http/route.ts"
import { serverNamed } from "./routes.ts"

const MAX_PAGES = 40

const isTool = (tool: unknown): tool is OfferedTool => isRecord(tool) && typeof tool.name === "string"

const allTools = Effect.fnUntraced(function* (session: ToolSession) {
  const tools: Array<OfferedTool> = []
  let cursor: unknown
  for (let page = 0; page < MAX_PAGES; page++) {
    const result = yield* session.read("tools/list", { cursor })
    if (Array.isArray(result.tools)) tools.push(...result.tools.filter(isTool))
    cursor = result.nextCursor
    if (typeof cursor !== "string") return tools
  }
  return yield* new ToolServerFailed({ message: `The server's list of tools has more than ${MAX_PAGES} pages.` })
})

/** What an owner needs to set a tool server up. Neither route shows an address, a command or a credential. */
export const toolOwnerRoutes = (servers: ToolServers): ReadonlyArray<Route> => [
  route(ownerApi.listToolServers, () =>
    Effect.succeed({ data: [...servers.byName.values()].map(({ name, merchant }) => ({ name, merchant })) }),
  ),
  {
    endpoint: ownerApi.reviewToolServer,
    handle: Effect.fnUntraced(
      function* (incoming, name) {
        const owner = yield* callerOf(incoming, ownerApi.reviewToolServer.deed)
        const server = yield* serverNamed(servers, name)
        const offered = yield* allTools(server.sessionOf(owner.id))
        const review = reviewTools(yield* Policies.get(owner), server, offered, (yield* Deployment).microThresholdUsd)
        return json(200, presentToolReview(server, review))
      },
      Effect.catchTag("ToolServerFailed", ({ message }) =>
        Effect.succeed(json(502, errorBody({ code: "upstream_error", message }))),
      ),
    ),
  },
]
