import type { Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { Unit } from "../../ports/prices.ts"
import { type Charge, type Counts, costMicros, type Extra } from "./cost.ts"
import type { Tariff } from "./tariff.ts"

const DEFAULT_MAX_OUTPUT_TOKENS = 32_000

/** What a request says about the most that it can cost. */
export interface CallSize {
  /** Estimated, with audio left out. */
  readonly inputTokens: number
  readonly audioInputTokens: number
  /** The dearest way in which the input may be written to the provider's cache. */
  readonly caching: "cacheWrite" | "cacheWrite1h" | null
  /** For each choice; null if the request sets none. */
  readonly outputCap: number | null
  readonly choices: number
  readonly speaks: boolean
  /** It refers to input that the provider has stored, whose size we cannot see. */
  readonly hiddenInput: boolean
  /** It may answer with pictures, so that its output is held at their rate if that is dearer. */
  readonly draws?: boolean
  /** Its size in the other measure that models of its kind are billed by. */
  readonly units?: { readonly unit: Unit; readonly count: number }
  /** Fees, tools and media that the request shows will be billed. */
  readonly extras?: ReadonlyArray<Extra>
  /** The lowest cap that the provider would take with this request; null if it takes no cap. By default 1. */
  readonly leastCap?: number | null
}

export const mostOutputTokens = (policy: Policy, { outputCap, choices }: CallSize): number =>
  (outputCap ?? policy.default_max_output_tokens ?? DEFAULT_MAX_OUTPUT_TOKENS) * choices

/** The cost if nothing is read from the cache and every choice runs to its cap. */
export const holdMicros = (
  policy: Policy,
  tariff: Tariff,
  size: CallSize,
  extras: ReadonlyArray<Charge> = [],
): Micros => {
  const { inputTokens, audioInputTokens, caching } = size
  const rates = tariff.ratesAt(inputTokens + audioInputTokens)
  const output = size.speaks ? "audioOutput" : size.draws && rates.imageOutput > rates.output ? "imageOutput" : "output"
  const counts: Counts = {
    [caching !== null && rates[caching] > rates.input ? caching : "input"]: inputTokens,
    [output]: mostOutputTokens(policy, size),
    audioInput: audioInputTokens,
    requests: 1,
    ...(size.units && { [size.units.unit]: size.units.count }),
  }
  return costMicros([{ tariff, counts }, ...extras])
}

/**
 * Tokens in a text, erring high, with no tokenizer. Lower-case letters and spaces run three or more to a token. Digits,
 * capitals and punctuation, as in hashes and tables, may be a token each, and a character of another script more.
 */
export const textTokens = (text: string): number => {
  let sixths = 0
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    sixths += (code >= 97 && code <= 122) || code === 32 ? 2 : code < 0x800 ? 6 : 9
  }
  return sixths / 6
}
