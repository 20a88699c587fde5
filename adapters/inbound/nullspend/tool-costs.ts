import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { sha256 } from "../../../core/ledger/digest.ts"
import { isoTime, isoTimeOrNull } from "../../../core/ledger/time.ts"
import { Policies } from "../../../core/policy/service.ts"
import type { ToolPrice } from "../../../core/policy/tool-prices.ts"
import { List } from "../../../ports/model/conditions.ts"
import { field, optional, required, Text, Whole } from "../../../ports/model/fields.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { MAX_AMOUNT_MICROS } from "../../../ports/model/money.ts"
import { Maybe, Time } from "../../wire/common.ts"
import { shownEntityId } from "../../wire/nullspend.ts"
import { nullspendRoute } from "./route.ts"

const Microdollars = Whole(0, MAX_AMOUNT_MICROS)

const serverName = required(
  Text(200).pipe(Schema.filter((name) => !name.includes("/") || "must not contain /")),
  "The server, as the proxy names it.",
)

const Discovered = List(
  Schema.Struct({
    name: required(Text(200), "The tool."),
    tierCost: required(Microdollars, "Its price, unless the policy has one."),
    suggestedCost: optional(Microdollars, "Only shown."),
  }),
  1,
  500,
).pipe(
  Schema.filter((tools) => new Set(tools.map(({ name }) => name)).size === tools.length || "must have unique names"),
)

const ToolCost = Schema.Struct({
  id: Schema.String,
  userId: Schema.String,
  serverName: Schema.String,
  toolName: Schema.String,
  costMicrodollars: Schema.Number,
  suggestedCost: Schema.Number,
  source: Schema.Literal("discovered", "manual"),
  description: Schema.Null,
  annotations: Schema.Null,
  lastSeenAt: Maybe(Time),
  createdAt: Time,
  updatedAt: Time,
}).annotations({ identifier: "NullSpendToolCost" })

const present = Effect.fnUntraced(function* (key: ApiKey, tool: ToolPrice) {
  const digest = yield* sha256(`${tool.server}/${tool.name}`)
  const at = isoTime(tool.seenAtMs ?? (yield* Clock.currentTimeMillis))
  const row: typeof ToolCost.Type = {
    id: digest.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "ns_tc_$1-$2-8$3-8$4-$5"),
    userId: shownEntityId("user", key.user ?? key.id),
    serverName: tool.server,
    toolName: tool.name,
    costMicrodollars: tool.micros,
    suggestedCost: tool.suggestedMicros,
    source: tool.byPolicy ? "manual" : "discovered",
    description: null,
    annotations: null,
    lastSeenAt: isoTimeOrNull(tool.seenAtMs),
    createdAt: at,
    updatedAt: at,
  }
  return row
})

export const toolCostRoutes = [
  nullspendRoute(
    {
      id: "nullspendDiscoverTools",
      method: "POST",
      path: "/api/tool-costs/discover",
      summary: "Name the tools of a server, so that this key's list of tool costs prices each of them.",
      body: Schema.Struct({ serverName, tools: Discovered }),
      reply: Schema.Struct({ registered: Schema.Number }),
      status: 201,
    },
    ({ key, body }) => {
      const tools = body.tools.map(({ name, tierCost, suggestedCost = 0 }) => [name, tierCost, suggestedCost] as const)
      return Effect.as(Policies.noteTools(key, { server: body.serverName, tools }), {
        body: { registered: tools.length },
      })
    },
  ),
  nullspendRoute(
    {
      id: "nullspendListToolCosts",
      method: "GET",
      path: "/api/tool-costs",
      deed: "read_costs",
      summary: "The policy's fixed prices for tools, and the other tools that this key has discovered.",
      reply: Schema.Struct({ data: Schema.Array(ToolCost) }),
    },
    Effect.fnUntraced(function* ({ key }) {
      return { body: { data: yield* Effect.forEach(yield* Policies.toolPrices(key), (tool) => present(key, tool)) } }
    }),
  ),
  nullspendRoute(
    {
      id: "nullspendSetToolCost",
      method: "POST",
      path: "/api/tool-costs",
      deed: "configure",
      summary: "Give a tool a fixed price, as an entry in the policy's tools.",
      body: Schema.Struct({
        serverName,
        toolName: required(
          field(Schema.String, "must be one tool's name", (name) => /^[^\s,*\p{C}]{1,200}$/u.exec(name.trim())?.[0]),
          "The tool.",
        ),
        costMicrodollars: required(Microdollars, "For each call."),
      }),
      reply: Schema.Struct({ data: ToolCost }),
    },
    Effect.fnUntraced(function* ({ key, body: { serverName: server, toolName: name, costMicrodollars } }) {
      const micros = yield* Policies.priceTool(key, server, name, costMicrodollars)
      const price = { server, name, micros, suggestedMicros: 0, byPolicy: true, seenAtMs: null }
      return { body: { data: yield* present(key, price) } }
    }),
  ),
]
