import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { CallSize } from "../../../core/metering/hold.ts"
import { type InvalidInput, invalid } from "../../../ports/model/errors.ts"
import {
  Flag,
  isRecord,
  type JsonObject,
  nestsWithin,
  optional,
  required,
  Text,
  Whole,
} from "../../../ports/model/fields.ts"
import { parser } from "../../../ports/model/parser.ts"
import type { Product } from "../../../ports/prices.ts"
import { parseJson } from "../http/message.ts"
import { promptSize } from "./prompt-size.ts"
import { tierNamed } from "./usage.ts"

export type Api = "chat" | "responses" | "embeddings" | "messages"

type Bytes = Uint8Array<ArrayBuffer>

const Cap = Schema.NullOr(Whole(0, 1_000_000_000))

export const CallBody = Schema.Struct({
  model: required(Text(200), "The model. It must have a price."),
  stream: optional(Schema.NullOr(Flag), "Whether to answer with server-sent events."),
  max_tokens: optional(Cap, "The output cap, on messages and chat completions."),
  max_completion_tokens: optional(Cap, "The output cap, on chat completions."),
  max_output_tokens: optional(Cap, "The output cap, on responses."),
  n: optional(Schema.NullOr(Whole(1, 1000)), "How many chat completions to make. The cap is held for each."),
  service_tier: optional(Schema.NullOr(Text(64)), "OpenAI's service tier."),
  speed: optional(Schema.NullOr(Text(64)), "Anthropic's speed."),
  background: optional(Schema.NullOr(Flag), "Refused if true."),
}).annotations({
  identifier: "ModelCall",
  description: "The provider's own request. These fields size the hold; every field is forwarded.",
})

const parseBody = parser(CallBody, { unknownFields: "ignore" })

export interface ModelCall {
  readonly product: Product
  readonly size: CallSize
  readonly streams: boolean
  /** What to send upstream. */
  readonly bytes: Bytes
}

const outputCapOf = (api: Api, fields: typeof CallBody.Type): number | null => {
  if (api === "embeddings") return 0
  if (api === "messages") return fields.max_tokens ?? null
  if (api === "responses") return fields.max_output_tokens || null
  // Hosts of this API differ on which of the two wins, and some take 0 for no cap.
  return Math.max(fields.max_completion_tokens ?? 0, fields.max_tokens ?? 0) || null
}

const utf8 = new TextEncoder()
const ASK_FOR_USAGE = utf8.encode(',"stream_options":{"include_usage":true}}')
const CLOSING_BRACE = 0x7d

/** A chat stream reports no usage unless asked. The option is appended where it can be, so that no other byte changes. */
const askingForUsage = (bytes: Bytes, body: JsonObject): Either.Either<Bytes, InvalidInput> => {
  const options = body.stream_options
  if (isRecord(options) && options.include_usage === true) return Either.right(bytes)
  if (options === undefined) {
    const end = bytes.lastIndexOf(CLOSING_BRACE)
    const longer = new Uint8Array(end + ASK_FOR_USAGE.length)
    longer.set(bytes.subarray(0, end))
    longer.set(ASK_FOR_USAGE, end)
    return Either.right(longer)
  }
  if (options !== null && !isRecord(options)) return Either.left(invalid("stream_options", "must be a JSON object"))
  if (!nestsWithin(body, 500)) return Either.left(invalid("body", "must be nested at most 500 deep"))
  return Either.right(utf8.encode(JSON.stringify({ ...body, stream_options: { ...options, include_usage: true } })))
}

const withoutBom = (bytes: Bytes) => (bytes[0] === 0xef && bytes[1] === 0xbb ? bytes.subarray(3) : bytes)

const NO_BACKGROUND =
  "is not supported, because SpendGate would never see what the response cost. Leave it out, and stream instead"

export const readCall = (api: Api, received: Bytes): Either.Either<ModelCall, InvalidInput> =>
  Either.gen(function* () {
    const parsed = yield* parseJson(received)
    const fields = yield* parseBody(parsed)
    if (fields.background) return yield* Either.left(invalid("background", NO_BACKGROUND, "background_unsupported"))
    const body = parsed as JsonObject
    const { model } = fields
    const streams = fields.stream === true
    const prompt = promptSize(body, model)
    const bytes = withoutBom(received)
    const anthropic = api === "messages"
    return {
      product: {
        provider: anthropic ? "anthropic" : "openai",
        dialect: anthropic ? "anthropic" : "openai",
        model,
        tier: tierNamed(anthropic ? fields.speed : fields.service_tier) ?? null,
      },
      size: {
        ...prompt,
        // OpenAI writes to its cache unasked.
        caching: anthropic ? prompt.caching : "cacheWrite",
        outputCap: outputCapOf(api, fields),
        choices: api === "chat" ? (fields.n ?? 1) : 1,
        speaks: Array.isArray(body.modalities) && body.modalities.includes("audio"),
      },
      streams,
      bytes: api === "chat" && streams ? yield* askingForUsage(bytes, body) : bytes,
    }
  })
