import type { ReplyOf } from "../../sdk/client/call.ts"
import type { Family } from "./command.ts"
import { argument, optional } from "./options.ts"
import { aligned, counted, cut, indented, type Lines, show, table, usd } from "./output.ts"
import { ownerCommand } from "./owner.ts"

type Review = ReplyOf<"GET /v1/admin/tool-servers/:id">
type Pricing = Review["tools"][number]["pricings"][number]

const DOES = { approve: "passes", ask_human: "asks", block: "blocked" }

const costOf = ({ entry, bands }: Pricing, alone: boolean): string => {
  if (entry === null) return alone ? `not listed${bands.length > 0 ? ", so free" : ""}` : "any other call"
  const { price = 0, amount, when = {} } = entry
  const fixed = price === 0 ? "free" : usd(price)
  const cost = amount ? `${[amount.path, ...(amount.plus ?? [])].join(" + ")}, in ${amount.unit}` : fixed
  const tests = Object.entries(when).map(([path, value]) => `${path}=${value}`)
  return tests.length === 0 ? cost : `if ${tests.join(" ")}: ${cost}`
}

const outcomeOf = ({ bands, if_unknown }: Pricing): string => {
  const known = bands.map(({ up_to, verdict }, at) =>
    up_to === null ? `${DOES[verdict]}${at > 0 ? " above" : ""}` : `${DOES[verdict]} to ${usd(up_to)}`,
  )
  const unknown = if_unknown === null ? [] : [`${DOES[if_unknown]}${bands.length > 0 ? " if unknown" : ""}`]
  return [...known, ...unknown].join(", ")
}

const reviewLines = ({ name, merchant, tools, problems }: Review): Lines => [
  `${name} has ${counted(tools.length, "tool")}. Its calls are spends at ${merchant}.`,
  "",
  ...aligned([
    ["TOOL", "COSTS", "A CALL"],
    ...tools.flatMap((tool) =>
      tool.pricings.map((pricing, at) => [
        at === 0 ? cut(tool.name, 60) : "",
        costOf(pricing, tool.pricings.length === 1),
        outcomeOf(pricing),
      ]),
    ),
  ]),
  "",
  "Where several entries match a call, the dearest applies. Budgets, and rules on particular keys, may stop more.",
  ...(problems.length === 0 ? [] : ["", "Check these entries of the policy:", ...indented(problems)]),
]

export const tools: Family = [
  ownerCommand(
    "tools",
    {
      about: "List a gated MCP server's tools, with what the policy does for each. With no name, list the servers.",
      examples: ["", "stripe"],
      takes: { name: optional(argument("name", "The server's name in SPENDGATE_UPSTREAMS.")) },
    },
    async (call, { name, json }) => {
      if (name !== undefined)
        return show(json, await call("GET /v1/admin/tool-servers/:id", { id: name.trim() }), reviewLines)
      show(json, await call("GET /v1/admin/tool-servers"), ({ data }) =>
        data.length === 0
          ? ["No tool server is gated. List them under mcp in SPENDGATE_UPSTREAMS."]
          : table(data, { NAME: (server) => server.name, MERCHANT: (server) => server.merchant }),
      )
    },
  ),
]
