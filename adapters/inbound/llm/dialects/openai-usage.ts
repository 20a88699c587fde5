import type { Report } from "../../../../core/metering/settlement.ts"
import type { JsonObject } from "../../../../ports/model/fields.ts"
import { merged } from "../../../../ports/model/merged.ts"
import type { Context } from "../dialect.ts"
import { statedCost } from "../stated-cost.ts"
import { counted, isCount, isEmpty, nameIn, objectIn, objectsIn, tierNamed } from "../usage.ts"

/** Groq and Moonshot put a stream's usage in places of their own. */
export const usageOf = (reply: JsonObject): unknown =>
  reply.usage ?? objectIn(reply.x_groq).usage ?? objectsIn(reply.choices)[0]?.usage

const most = (...values: ReadonlyArray<unknown>) => Math.max(0, ...values.filter(isCount))

/** Gathers the names that hosts of this API use for each count under OpenAI's, for both chat and responses. */
const underOpenAiNames = (usage: JsonObject): JsonObject => {
  const [input, output] = [usage.prompt_tokens ?? usage.input_tokens, usage.completion_tokens ?? usage.output_tokens]
  const read = objectIn(usage.prompt_tokens_details ?? usage.input_tokens_details ?? usage.prompt_token_details)
  const written = objectIn(usage.completion_tokens_details ?? usage.output_tokens_details)
  const inputDetails = merged(read, {
    cached_tokens: most(
      read.cached_tokens,
      usage.cached_tokens,
      usage.prompt_cache_hit_tokens,
      usage.num_cached_tokens,
      usage.cache_read_input_tokens,
    ),
    cache_write_tokens: most(read.cache_write_tokens, read.cache_creation_tokens, usage.cache_creation_input_tokens),
  })
  const outputDetails = merged(written, { reasoning_tokens: most(written.reasoning_tokens, usage.reasoning_tokens) })
  return {
    prompt_tokens: input,
    input_tokens: input,
    completion_tokens: output,
    output_tokens: output,
    prompt_tokens_details: inputDetails,
    input_tokens_details: inputDetails,
    completion_tokens_details: outputDetails,
    output_tokens_details: outputDetails,
  }
}

/** From a chat completion or a response. */
export const tokenReport = (
  reply: JsonObject,
  flavour: "chat" | "responses",
  { extract, provider }: Context,
): Report | null => {
  const usage = objectIn(usageOf(reply))
  const named = underOpenAiNames(usage)
  const statedMicros = statedCost(usage, provider)
  // A host's own extractor knows its quirks, and OpenAI's reads the details that it leaves out.
  const general = extract("openai", "chat", named)
  const totals = general && { ...general, ...(provider === "openai" ? null : extract(provider, flavour, named)) }
  const known = totals !== null && !isEmpty(totals)
  if (!known && !statedMicros) return null
  return {
    model: nameIn(reply.model),
    tier: tierNamed(reply.service_tier),
    statedMicros,
    extras: [],
    ...counted(totals ?? {}, usage.total_tokens),
  }
}
