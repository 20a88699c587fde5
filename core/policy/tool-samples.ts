import type { JsonObject } from "../../ports/model/fields.ts"
import type { Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { ToolEntry } from "../../ports/model/tool-entry.ts"
import { entriesFor, PER_DOLLAR, toolCost } from "../gate/tool-cost.ts"
import { ANY_OTHER, distinct, sampleOf } from "./dimensions.ts"

/** A call that stands for its like. If it has an amount, that is $1. */
export interface ToolSample {
  readonly server: string
  readonly name: string
  readonly arguments: JsonObject
  /** The same with $2, which shows whether a policy's price follows the amount. */
  readonly doubled: JsonObject
}

const nested = (values: ReadonlyArray<readonly [path: string, value: unknown]>): JsonObject => {
  const root: Record<string, unknown> = Object.create(null)
  for (const [path, value] of values) {
    const names = path.split(".")
    const last = names.pop() ?? ""
    const parent = names.reduce((node, name) => {
      if (typeof node[name] !== "object") node[name] = Object.create(null)
      return node[name] as Record<string, unknown>
    }, root)
    parent[last] = value
  }
  return root
}

/** Arguments that meet one entry, and give every other entry for the tool something to compare. */
const argumentsFor = ({ when = {}, amount }: ToolEntry, others: ReadonlyArray<ToolEntry>, dollars: number) =>
  nested([
    ...others.flatMap((each) => Object.keys(each.when ?? {}).map((path) => [path, ANY_OTHER] as const)),
    ...Object.entries(when),
    ...(amount === undefined ? [] : [[amount.path, dollars * PER_DOLLAR[amount.unit]] as const]),
    ...(amount?.currency_path === undefined ? [] : [[amount.currency_path, "USD"] as const]),
  ])

/** For each tool that an entry or a rule names: a call that meets each of its entries, and one with no arguments. */
export const toolSamples = (
  policies: ReadonlyArray<Policy>,
  named: { readonly servers: ReadonlyArray<string>; readonly tools: ReadonlyArray<string> },
): ReadonlyArray<ToolSample> => {
  const entries = policies.flatMap(({ tools = [] }) => tools)
  const servers = new Set([...entries.map(({ server }) => server.toLowerCase()), ...named.servers, ANY_OTHER])
  return [...servers].flatMap((server) => {
    const patterns = entries
      .filter((each) => each.server.toLowerCase() === server)
      .map(({ tool }) => tool.toLowerCase())
    return [...new Set([...patterns, ...named.tools, ANY_OTHER].map(sampleOf))].flatMap((name) => {
      const own = policies.flatMap((policy) => entriesFor(policy, { server, name }))
      const samples = own.map((entry) => ({
        server,
        name,
        arguments: argumentsFor(entry, own, 1),
        doubled: argumentsFor(entry, own, 2),
      }))
      return distinct([...samples, { server, name, arguments: {}, doubled: {} }], (sample) =>
        policies.map((policy) => pricingOf(policy, sample)),
      )
    })
  })
}

/** How a policy turns the amount in a call into the amount that it judges. */
export interface Pricing {
  readonly fixedMicros: Micros | null
  readonly scale: number
}

export const AS_ASKED: Pricing = { fixedMicros: null, scale: 1 }

export const pricingOf = (
  policy: Policy,
  sample: ToolSample,
): Pricing & { readonly category: string; readonly unknown: boolean } => {
  const { amountMicros, category } = toolCost(policy, sample)
  const follows =
    amountMicros !== null && amountMicros !== toolCost(policy, { ...sample, arguments: sample.doubled }).amountMicros
  const pricing = follows
    ? { fixedMicros: null, scale: amountMicros / 1e6 }
    : { fixedMicros: amountMicros ?? 0, scale: 1 }
  return { ...pricing, category, unknown: amountMicros === null }
}
