import { isRecord, type JsonObject } from "../../ports/model/fields.ts"
import { MAX_AMOUNT_MICROS, type Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { ToolEntry } from "../../ports/model/tool-entry.ts"
import { entriesFor, PER_DOLLAR, toolCost } from "../gate/tool-cost.ts"
import { ANY_OTHER, distinct, sampleOf } from "./dimensions.ts"

/** What a policy makes of a sample's calls. */
export interface Pricing {
  readonly category: string
  readonly unknown: boolean
  /** The amount that the gate judges, given the one in the call. It never falls as that rises. */
  readonly judged: (askedMicros: Micros) => Micros
  /** The largest amount in a call that is judged at no more than this; below the sample's range if there is none. */
  readonly lastAsked: (judgedMicros: Micros) => Micros
}

/** Calls that differ in one amount, over a range in which no policy changes their category or stops knowing it. */
export interface ToolSample {
  readonly server: string
  readonly name: string
  /** Inclusive. Both are 0 for a call with no amount. */
  readonly fromMicros: Micros
  readonly toMicros: Micros
  readonly argumentsAt: (askedMicros: Micros) => JsonObject
  /** One for each policy under study, in their order. */
  readonly pricings: ReadonlyArray<Pricing>
}

type Values = ReadonlyArray<readonly [path: string, value: unknown]>

const withValue = (node: unknown, [name, ...rest]: ReadonlyArray<string>, value: unknown): unknown => {
  if (name === undefined) return value
  const fields = isRecord(node) ? node : {}
  return { ...fields, [name]: withValue(fields[name], rest, value) }
}

/** A copy of the arguments, with a value at each path. */
export const withValues = (args: JsonObject, values: Values): JsonObject =>
  values.reduce<unknown>((node, [path, value]) => withValue(node, path.split("."), value), args) as JsonObject

export const inUnit = (amountMicros: Micros, unit: keyof typeof PER_DOLLAR): number =>
  amountMicros / (1e6 / PER_DOLLAR[unit])

/** The last amount up to `toMicros` of which something holds that, once it stops, never holds again. */
const lastWhere = (fromMicros: Micros, toMicros: Micros, holds: (amountMicros: Micros) => boolean): Micros => {
  if (holds(toMicros)) return toMicros
  if (!holds(fromMicros)) return fromMicros - 1
  let [low, high] = [fromMicros, toMicros - 1]
  while (low < high) {
    const middle = Math.ceil((low + high) / 2)
    if (holds(middle)) low = middle
    else high = middle - 1
  }
  return low
}

const remembered = (work: (amountMicros: Micros) => Micros) => {
  const known = new Map<Micros, Micros>()
  return (amountMicros: Micros): Micros => {
    const result = known.get(amountMicros) ?? work(amountMicros)
    known.set(amountMicros, result)
    return result
  }
}

const MAX_MIXES = 200

/** Every mix of the values that `when` asks for, another value and none; or, if those are too many, each entry's own. */
const whensOf = (entries: ReadonlyArray<ToolEntry>): ReadonlyArray<Values> => {
  const whens = entries.map(({ when = {} }) => Object.entries(when))
  const options = [...new Set(whens.flat().map(([path]) => path))].map((path): ReadonlyArray<Values> => {
    const values = whens.flat().flatMap(([each, value]) => (each === path ? [value] : []))
    return [...[...new Set([...values, ANY_OTHER])].map((value): Values => [[path, value]]), []]
  })
  if (options.reduce((count, { length }) => count * length, 1) <= MAX_MIXES) {
    return options.reduce<ReadonlyArray<Values>>(
      (mixes, each) => mixes.flatMap((mix) => each.map((value) => [...mix, ...value])),
      [[]],
    )
  }
  const others = options.flatMap((each) => each.at(-2) ?? [])
  return [others, ...whens.flatMap((when) => [when, [...others, ...when]])]
}

/** The least that these entries need in order to know a call's amount. */
const leastFor = (entries: ReadonlyArray<ToolEntry>): Values =>
  entries.flatMap(({ amount }): Values => {
    if (amount === undefined) return []
    const currency: Values = amount.currency_path === undefined ? [] : [[amount.currency_path, "USD"]]
    return [[amount.path, inUnit(1, amount.unit)], ...currency]
  })

/** Each place where an amount can be, filled in for its own entry alone, for all of one policy's, and for all. */
const placesIn = (lists: ReadonlyArray<ReadonlyArray<ToolEntry>>) => {
  const priced = lists.map((entries) => distinct(entries, ({ amount }) => amount))
  const places = priced.flatMap((entries) =>
    entries.flatMap((entry) => {
      if (entry.amount === undefined) return []
      const { path, plus = [], unit } = entry.amount
      const fills = [[entry], entries, priced.flat()].map(leastFor)
      return [path, ...plus].flatMap((each) => fills.map((fill) => ({ fill, path: each, unit })))
    }),
  )
  return distinct(places, ({ fill, path, unit }) => [Object.fromEntries(fill), path, unit])
}

const samplesOf = (policies: ReadonlyArray<Policy>, server: string, name: string): ReadonlyArray<ToolSample> => {
  const narrowed = policies.map((policy) => ({ ...policy, tools: entriesFor(policy, { server, name }) }))
  const lists = narrowed.map(({ tools }) => tools)

  const cutUp = (argumentsAt: ToolSample["argumentsAt"], fromMicros: Micros, endMicros: Micros): Array<ToolSample> => {
    const costAt = (policy: Policy, asked: Micros) => toolCost(policy, { server, name, arguments: argumentsAt(asked) })
    const kindAt = (policy: Policy, asked: Micros) => {
      const { category, amountMicros } = costAt(policy, asked)
      return { category, unknown: amountMicros === null }
    }
    const kindsAt = (asked: Micros) => JSON.stringify(narrowed.map((policy) => kindAt(policy, asked)))
    const first = kindsAt(fromMicros)
    const toMicros = lastWhere(fromMicros, endMicros, (asked) => kindsAt(asked) === first)
    const pricings = narrowed.map((policy): Pricing => {
      const judged = remembered((asked) => costAt(policy, asked).amountMicros ?? 0)
      const lastAsked = remembered((cut) => lastWhere(fromMicros, toMicros, (asked) => judged(asked) <= cut))
      return { ...kindAt(policy, fromMicros), judged, lastAsked }
    })
    const rest = toMicros < endMicros ? cutUp(argumentsAt, toMicros + 1, endMicros) : []
    return [{ server, name, fromMicros, toMicros, argumentsAt, pricings }, ...rest]
  }

  const places = placesIn(lists)
  const samples = whensOf(lists.flat()).flatMap((when) => [
    ...places.flatMap(({ fill, path, unit }) => {
      const rest = withValues({}, [...fill, ...when])
      return cutUp((asked) => withValues(rest, [[path, inUnit(asked, unit)]]), 1, MAX_AMOUNT_MICROS)
    }),
    ...cutUp(() => withValues({}, when), 0, 0),
  ])
  return distinct(samples, ({ fromMicros, toMicros, pricings }) =>
    pricings.map(({ category, unknown, judged }) => {
      const [least, most] = [judged(fromMicros), judged(toMicros)]
      return [category, unknown, least, least < most && [most, fromMicros, toMicros]]
    }),
  )
}

/** For each tool that an entry or a rule names, the calls that the policies price in different ways. */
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
    const names = new Set([...patterns, ...named.tools, ANY_OTHER].map(sampleOf))
    return [...names].flatMap((name) => samplesOf(policies, server, name))
  })
}
