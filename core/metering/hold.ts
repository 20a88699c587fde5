import type { Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import { type Counts, costMicros } from "./cost.ts"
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
}

export const mostOutputTokens = (policy: Policy, { outputCap, choices }: CallSize): number =>
  (outputCap ?? policy.default_max_output_tokens ?? DEFAULT_MAX_OUTPUT_TOKENS) * choices

/** The cost if nothing is read from the cache and every choice runs to its cap. */
export const holdMicros = (policy: Policy, tariff: Tariff, size: CallSize): Micros => {
  const { inputTokens, audioInputTokens, caching } = size
  const rates = tariff(inputTokens + audioInputTokens)
  const counts: Counts = {
    [caching !== null && rates[caching] > rates.input ? caching : "input"]: inputTokens,
    [size.speaks ? "audioOutput" : "output"]: mostOutputTokens(policy, size),
    audioInput: audioInputTokens,
  }
  return costMicros([{ tariff, counts }])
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
