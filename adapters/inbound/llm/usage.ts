import { type Counts, inputTokensOf, outputTokensOf } from "../../../core/metering/cost.ts"
import type { Report } from "../../../core/metering/settlement.ts"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"

// A reply is read leniently, since the money has moved by then: an odd field must not lose the ones beside it.

export const objectIn = (value: unknown): JsonObject => (isRecord(value) ? value : {})

export const objectsIn = (value: unknown): ReadonlyArray<JsonObject> =>
  (Array.isArray(value) ? value : []).map(objectIn)

const isCount = (value: unknown): value is number => typeof value === "number" && value >= 0 && value <= 1e12

const count = (value: unknown): number => (isCount(value) ? Math.ceil(value) : 0)

/** Null for the standard tier, under any of its names; undefined if no tier is named. */
export const tierNamed = (name: unknown): string | null | undefined => {
  if (typeof name !== "string" || name === "auto") return undefined
  return name === "default" || name === "standard" ? null : name.slice(0, 64).toLowerCase()
}

/** No call is made of no tokens, so a usage of zeros is no usage. */
const unlessEmpty = (report: Report) =>
  report.extras.length > 0 || inputTokensOf(report.counts) + outputTokensOf(report.counts) > 0 ? report : null

/** OpenAI bills for a search, but not for opening a page or looking within it. */
export const searchesIn = (items: ReadonlyArray<JsonObject>) => ({
  webSearch: items.filter(
    ({ type, action }) => type === "web_search_call" && (objectIn(action).type ?? "search") === "search",
  ).length,
  fileSearch: items.filter(({ type }) => type === "file_search_call").length,
})

/** From a chat completion or a response. OpenAI's totals include their details. */
export const openAiReport = (reply: JsonObject): Report | null => {
  const usage = objectIn(reply.usage)
  const [input, output] = [usage.prompt_tokens ?? usage.input_tokens, usage.completion_tokens ?? usage.output_tokens]
  if (!isCount(input) || !isCount(output)) return null
  const inputDetails = objectIn(usage.prompt_tokens_details ?? usage.input_tokens_details)
  const outputDetails = objectIn(usage.completion_tokens_details ?? usage.output_tokens_details)
  let plain = count(input)
  const part = (value: unknown) => {
    const tokens = Math.min(count(value), plain)
    plain -= tokens
    return tokens
  }
  const audioOutput = Math.min(count(outputDetails.audio_tokens), count(output))
  return unlessEmpty({
    counts: {
      audioInput: part(inputDetails.audio_tokens),
      cacheWrite: part(inputDetails.cache_write_tokens),
      cacheRead: part(inputDetails.cached_tokens),
      input: plain,
      output: count(output) - audioOutput,
      audioOutput,
      ...searchesIn(objectsIn(reply.output)),
    },
    reasoningTokens: count(outputDetails.reasoning_tokens),
    tier: tierNamed(reply.service_tier),
    extras: [],
  })
}

/** Anthropic's `input_tokens` leaves the cache out. Writes that are not split by lifetime are 5-minute ones. */
const anthropicCounts = (usage: JsonObject): Counts => {
  const split = objectIn(usage.cache_creation)
  const cacheWrite1h = count(split.ephemeral_1h_input_tokens)
  return {
    input: count(usage.input_tokens),
    cacheRead: count(usage.cache_read_input_tokens),
    cacheWrite: Math.max(
      count(split.ephemeral_5m_input_tokens),
      count(usage.cache_creation_input_tokens) - cacheWrite1h,
    ),
    cacheWrite1h,
    output: count(usage.output_tokens),
    webSearch: count(objectIn(usage.server_tool_use).web_search_requests),
  }
}

export const anthropicReport = (usage: JsonObject): Report | null =>
  isCount(usage.input_tokens) && isCount(usage.output_tokens)
    ? unlessEmpty({
        counts: anthropicCounts(usage),
        reasoningTokens: count(objectIn(usage.output_tokens_details).thinking_tokens),
        tier: tierNamed(usage.speed),
        // These two kinds of step are left out of the totals.
        extras: objectsIn(usage.iterations)
          .filter(({ type }) => type === "compaction" || type === "advisor_message")
          .map((step) => ({
            model: typeof step.model === "string" ? step.model : undefined,
            counts: anthropicCounts(step),
          })),
      })
    : null
