import { isRecord } from "../../ports/model/fields.ts"
import { type Micros, toMicros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { Verdict } from "../../ports/model/score.ts"
import type { SpendRequest } from "../../ports/model/spend.ts"
import type { ToolEntry } from "../../ports/model/tool-entry.ts"
import { allowanceBudget } from "../budgets/lines.ts"
import { breakpoints } from "../gate/breakpoints.ts"
import { factsOf } from "../gate/facts.ts"
import { bareSpend } from "../gate/request.ts"
import type { ToolServer } from "../gate/tool-access.ts"
import { entriesFor } from "../gate/tool-cost.ts"
import { enforcedVerdict } from "../gate/verdict.ts"
import { merchantOf } from "../scoring/score.ts"

export interface OfferedTool {
  readonly name: string
  readonly inputSchema?: unknown
}

/** One way in which a tool's calls are priced, and what then happens to them. */
export interface Pricing {
  /** Null for a tool that no entry names, and for the calls that fit no entry's `when`. */
  readonly entry: ToolEntry | null
  /** Each band ends at `upToMicros`, and the last at null. Empty if the amount is never known. */
  readonly bands: ReadonlyArray<{ readonly upToMicros: Micros | null; readonly verdict: Verdict }>
  /** Null if the amount is always known. */
  readonly ifUnknown: Verdict | null
}

export interface ToolReview {
  readonly tools: ReadonlyArray<{ readonly name: string; readonly pricings: ReadonlyArray<Pricing> }>
  /** Entries that cannot work as meant. */
  readonly problems: ReadonlyArray<string>
}

const ANY_KEY = { id: "", frozen: false, allowedWallets: null, tags: {}, user: null }

/** False only where the schema lists what there is, and this is not among it. */
const mayHave = (schema: unknown, [name, ...rest]: ReadonlyArray<string>): boolean => {
  if (name === undefined || !isRecord(schema)) return true
  const { properties, items, type, anyOf, oneOf, allOf, additionalProperties: extra } = schema
  const branches: ReadonlyArray<unknown> = [anyOf, oneOf, allOf].filter(Array.isArray).flat()
  if (isRecord(properties) && Object.hasOwn(properties, name)) return mayHave(properties[name], rest)
  if (branches.length > 0) return branches.some((branch) => mayHave(branch, [name, ...rest]))
  if (type === "array") return /^\d+$/.test(name) && mayHave(items, rest)
  if (typeof type === "string" && type !== "object") return false
  return extra !== false && (Boolean(extra) || !isRecord(properties) || Object.keys(properties).length === 0)
}

const pathsOf = ({ when = {}, amount }: ToolEntry) => [
  ...Object.keys(when),
  ...(amount ? [amount.path, ...(amount.plus ?? []), amount.currency_path ?? []].flat() : []),
]

/** What the policy's rules do with each tool, for a key that they do not single out and that has spent nothing. */
export const reviewTools = (
  policy: Policy,
  server: ToolServer,
  offered: ReadonlyArray<OfferedTool>,
  microThresholdUsd: number,
): ToolReview => {
  const circumstances = {
    policy,
    frozen: false,
    key: ANY_KEY,
    merchant: merchantOf(server),
    tags: {},
    merchantVerdict: null,
    lines: [],
    allowanceRemainingMicros: allowanceBudget(policy).limitMicros,
    microThresholdUsd,
  }

  const pricingOf = (name: string, entry: ToolEntry | null, price = entry?.price): Pricing => {
    const tool = { server: server.name, name, arguments: {}, digest: "" }
    const category = entry?.category ?? "api_call"
    const request: SpendRequest = { ...bareSpend(0), source: "tool", currency: "USD", category, tool }
    const facts = factsOf(request, circumstances)
    const at = (micros: Micros) => enforcedVerdict(facts, micros).verdict
    if (price !== undefined)
      return { entry, bands: [{ upToMicros: null, verdict: at(toMicros(price, "ceil")) }], ifUnknown: null }
    const cuts = entry === null ? [] : breakpoints(facts).slice(1)
    const bands = cuts.flatMap((cut, index): Pricing["bands"] => {
      const next = cuts[index + 1]
      if (next === undefined) return [{ upToMicros: null, verdict: at(cut) }]
      return at(cut) === at(next) ? [] : [{ upToMicros: cut, verdict: at(cut) }]
    })
    return { entry, bands, ifUnknown: enforcedVerdict({ ...facts, amountUnknown: true }, 0).verdict }
  }

  const named = offered.map((tool) => ({
    ...tool,
    entries: entriesFor(policy, { server: server.name, name: tool.name }),
  }))
  const tools = named.map(({ name, entries }) => {
    const unlistedPrice = entries.length === 0 && policy.unlisted_tools === "free" ? 0 : undefined
    const rest = entries.every(({ when }) => when !== undefined) ? [pricingOf(name, null, unlistedPrice)] : []
    return { name, pricings: [...entries.map((entry) => pricingOf(name, entry)), ...rest] }
  })
  const problems = (policy.tools ?? []).flatMap((entry, index) => {
    if (entry.server.toLowerCase() !== server.name) return []
    const covered = named.filter(({ entries }) => entries.includes(entry))
    if (covered.length === 0) return [`tools[${index}] names ${entry.tool}, and the server has no such tool.`]
    return covered.flatMap(({ name, inputSchema }) =>
      pathsOf(entry)
        .filter((path) => !mayHave(inputSchema, path.split(".")))
        .map((path) => `tools[${index}] reads ${path}, which is not among the arguments of ${name}.`),
    )
  })
  return { tools, problems }
}
