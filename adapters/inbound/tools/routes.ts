import * as Effect from "effect/Effect"
import { NotFound } from "../../../ports/model/errors.ts"
import type { ToolServers } from "../../../ports/tools.ts"
import { LARGE_BODY, readJson } from "../http/message.ts"
import { callerOf, type Route } from "../http/route.ts"
import { serveStreamable, streamableRoutes } from "../mcp/streamable.ts"
import { relayFor } from "./relay.ts"

export const serverNamed = ({ byName }: ToolServers, name: string) =>
  Effect.mapError(Effect.fromNullable(byName.get(name.trim().toLowerCase())), () => {
    const known = byName.size === 0 ? "SPENDGATE_UPSTREAMS lists none" : `There are: ${[...byName.keys()].join(", ")}`
    return new NotFound({ code: "not_found", message: `There is no tool server ${JSON.stringify(name)}. ${known}.` })
  })

export const toolRoutes = (servers: ToolServers): ReadonlyArray<Route> =>
  streamableRoutes(
    "gatedMcp",
    "/mcp/:id",
    "One MCP message for the tool server of this name, with an agent key. Each tool call is judged as a spend.",
    Effect.fnUntraced(function* (incoming, name) {
      // Whatever reaches the server reads the key again first.
      const agent = yield* callerOf(incoming, "spend", true)
      const relay = relayFor(incoming, agent, yield* serverNamed(servers, name))
      return yield* serveStreamable(incoming, relay, readJson(incoming, LARGE_BODY))
    }),
  )
