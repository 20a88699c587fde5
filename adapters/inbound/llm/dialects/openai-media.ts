import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { Counts } from "../../../../core/metering/cost.ts"
import { textTokens } from "../../../../core/metering/hold.ts"
import type { Report } from "../../../../core/metering/settlement.ts"
import type { JsonObject } from "../../../../ports/model/fields.ts"
import { Choices, fieldsOf } from "../call-body.ts"
import { type Api, NO_OUTPUT, type Reading } from "../dialect.ts"
import { Upload } from "../form.ts"
import { statedCost } from "../stated-cost.ts"
import { count, counted, isCount, nameIn, objectIn, objectsIn } from "../usage.ts"

const textIn = (...values: ReadonlyArray<unknown>) =>
  Math.ceil(values.reduce<number>((sum, value) => sum + (typeof value === "string" ? textTokens(value) : 0), 0))

/** A form's fields are all text. */
const isOn = (value: unknown) => value === true || value === "true"

const reportOf = (counts: Counts): Report => ({ counts, reasoningTokens: 0, extras: [] })

/** What OpenAI publishes for a square picture by gpt-image-1. Other sizes go by their area. */
const SQUARE_TOKENS = new Map([
  ["low", 272],
  ["medium", 1056],
])

/** The tokens in one picture. A quality or size that is left to the provider is taken to be its highest usual one. */
export const drawnTokens = ({ quality, size }: JsonObject): number => {
  const [, width = 1024, height = 1536] = /^(\d{1,5})x(\d{1,5})$/.exec(nameIn(size) ?? "") ?? []
  const squares = Math.max(1, (Number(width) * Number(height)) / 1024 ** 2)
  return Math.ceil((SQUARE_TOKENS.get(nameIn(quality) ?? "") ?? 4160) * squares)
}

/** A picture to edit, at high fidelity. */
const SEEN_TOKENS = 6600

const imageFields = fieldsOf(Schema.Struct({ n: Schema.optional(Choices) }))

export const images: Api = {
  takesForms: true,
  read: (body) =>
    Either.map(imageFields(body), ({ n }): Reading => {
      const given = [body.image, body.images, body.mask].flat().filter(Boolean).length
      const pictures = n ?? 1
      // Later models use more tokens for the same picture.
      const counts = { imageInput: given * SEEN_TOKENS, imageOutput: 2 * drawnTokens(body) * pictures }
      return {
        size: {
          ...NO_OUTPUT,
          inputTokens: textIn(body.prompt),
          units: { unit: "images", count: pictures },
          extras: [{ counts }],
        },
        streams: isOn(body.stream),
      }
    }),

  onEvent: (tally, event, type, { reading }) => {
    tally.began ||= type.startsWith("image_")
    if (type === "error") tally.reply.error = event
    if (!type.endsWith(".completed")) return
    const data = [...objectsIn(tally.reply.data), { usage: event.usage }]
    tally.reply.data = data
    tally.final = data.length >= (reading.size.units?.count ?? 1)
  },

  report: (reply, { extract, provider }) => {
    const data = objectsIn(reply.data)
    const counts: Record<string, number> = data.length > 0 ? { images: data.length } : {}
    // A stream reports each picture's usage with that picture.
    for (const usage of (reply.usage ? [reply] : data).map((part) => objectIn(part.usage))) {
      const details = objectIn(usage.input_tokens_details)
      // Tokens of no stated kind are taken for the picture's, which cost more.
      const totals = extract("openai", "images", {
        ...usage,
        input_tokens_details: { text_tokens: 0, image_tokens: count(usage.input_tokens) - count(details.text_tokens) },
        output_tokens_details: {
          image_tokens: count(usage.output_tokens) - count(objectIn(usage.output_tokens_details).text_tokens),
        },
      })
      for (const [kind, tokens] of Object.entries(counted(totals ?? {}).counts))
        counts[kind] = (counts[kind] ?? 0) + tokens
    }
    const statedMicros = statedCost(objectIn(reply.usage), provider)
    return data.length > 0 || reply.usage ? { ...reportOf(counts), statedMicros } : null
  },
}

/** Speech runs at about 14 characters and 21 tokens a second. A character of another script takes longer to say. */
const spokenTokens = (text: string) => Math.ceil(Math.max(2 * text.length, 4 * textTokens(text)))

export const speech: Api = {
  bulk: "bytes",
  read: ({ input, instructions, speed, stream_format }) => {
    const text = typeof input === "string" ? input : ""
    const slowness = isCount(speed) && speed < 1 ? 1 / Math.max(speed, 0.25) : 1
    return Either.right({
      size: {
        ...NO_OUTPUT,
        inputTokens: textIn(text, instructions),
        units: { unit: "characters", count: text.length },
        extras: [{ counts: { audioOutput: Math.ceil(spokenTokens(text) * slowness) } }],
      },
      streams: stream_format === "sse",
    })
  },

  onEvent: (tally, event, type) => {
    tally.began ||= type.startsWith("speech.")
    if (type === "error") tally.reply.error = event
    if (type !== "speech.audio.done") return
    tally.reply.usage = event.usage
    tally.final = true
  },

  report: (reply, { reading }) => {
    if (reply.error) return null
    const usage = objectIn(reply.usage)
    const characters = reading.size.units?.count ?? 0
    return reportOf({ characters, input: count(usage.input_tokens), audioOutput: count(usage.output_tokens) })
  },
}

const RIFF = 0x52494646
const FORMAT_CHUNK = 0x666d7420

/** A WAV file says how many bytes it has to a second. Any other is taken to be at 32 kbit/s, and a URL to be an hour. */
const secondsIn = (file: unknown): number => {
  if (!(file instanceof Upload)) return 3600
  const { head, length } = file
  const isWave = head.byteLength >= 36 && head.getUint32(0) === RIFF && head.getUint32(12) === FORMAT_CHUNK
  // A decoder goes by the sample rate and size, whatever the header gives for their product.
  const perSecond = isWave ? (head.getUint32(24, true) * head.getUint16(22, true) * head.getUint16(34, true)) / 8 : 0
  return Math.max(1, Math.ceil(length / (perSecond || 4000)))
}

export const transcription: Api = {
  takesForms: true,
  read: (body) => {
    const seconds = secondsIn(body.file)
    return Either.right({
      size: {
        ...NO_OUTPUT,
        inputTokens: textIn(body.prompt),
        units: { unit: "seconds", count: seconds },
        extras: [{ counts: { audioInput: seconds * 17, output: seconds * 10 } }],
      },
      streams: isOn(body.stream),
    })
  },

  onEvent: (tally, event, type) => {
    tally.began ||= type.startsWith("transcript")
    if (type === "error") tally.reply.error = event
    if (!type.endsWith(".done")) return
    tally.reply.usage = event.usage
    tally.final = true
  },

  report: (reply) => {
    const usage = objectIn(reply.usage)
    const seconds = count(usage.seconds ?? usage.prompt_audio_seconds ?? Number(reply.duration))
    const input = count(usage.input_tokens)
    const text = Math.min(input, count(objectIn(usage.input_token_details).text_tokens))
    if (seconds + input === 0) return null
    return reportOf({
      ...(seconds > 0 && { seconds }),
      input: text,
      audioInput: input - text,
      output: count(usage.output_tokens),
    })
  },
}
