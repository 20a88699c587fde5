import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { Counts } from "../../../../core/metering/cost.ts"
import { invalid } from "../../../../ports/model/errors.ts"
import { isRecord, type JsonObject } from "../../../../ports/model/fields.ts"
import { merged } from "../../../../ports/model/merged.ts"
import { callFields, Fallbacks, fieldsOf, ModelName } from "../call-body.ts"
import { type Api, type Context, type FieldPath, NO_OUTPUT, type Reading, type Setting } from "../dialect.ts"
import { promptSize } from "../prompt-size.ts"
import { statedCost } from "../stated-cost.ts"
import { count, nameIn, objectIn, objectsIn, tierNamed, tokensIn, withFees } from "../usage.ts"
import { drawnTokens } from "./openai-media.ts"
import { tokenReport, usageOf } from "./openai-usage.ts"

const NO_BACKGROUND =
  "is not supported, because SpendGate would never see what the response cost. Leave it out, and stream instead"

/** OpenRouter tries these in turn. */
const fallbackFields = fieldsOf(Schema.Struct({ models: Schema.optional(Schema.NullOr(Fallbacks(ModelName))) }))

const foregroundFields = (body: JsonObject) =>
  Either.filterOrLeft(
    callFields(body),
    ({ background }) => !background,
    () => invalid("background", NO_BACKGROUND, "background_unsupported"),
  )

const readText = (body: JsonObject, { model }: Setting) =>
  Either.zipWith(foregroundFields(body), fallbackFields(body), (fields, { models }) => {
    const modalities = Array.isArray(body.modalities) ? body.modalities : []
    const prompt = promptSize(body, model)
    const reading: Reading = {
      size: {
        outputCap: null,
        choices: 1,
        speaks: modalities.includes("audio"),
        draws: modalities.includes("image"),
        ...prompt,
        // OpenAI writes to its cache unasked.
        caching: prompt.caching ?? "cacheWrite",
      },
      streams: fields.stream === true,
      tier: tierNamed(fields.service_tier),
      fallbacks: (models ?? []).map((other) => ({ model: other })),
    }
    return { fields, reading }
  })

const reasons = (model: string) => /(^|\/)(o\d|gpt-([5-9]|\d\d))/i.test(model)

/** OpenAI's search models search once on every call. */
const searchFee = (model: string): Counts | undefined =>
  /search-preview/i.test(model) ? { previewSearch: 1 } : /search-api/i.test(model) ? { webSearch: 1 } : undefined

/** Mistral refuses `stream_options`, and both send the usage unasked. */
const UNASKED = ["mistral", "openrouter"]

const CHAT_CAPS = ["max_completion_tokens", "max_tokens"] as const

export const chat: Api = {
  read: (body, setting) =>
    Either.flatMap(readText(body, setting), ({ fields, reading }) => {
      const { model, provider, askForUsage } = setting
      const options = body.stream_options ?? {}
      const asks = reading.streams && (askForUsage ?? !UNASKED.includes(provider))
      if (asks && !isRecord(options)) return Either.left(invalid("stream_options", "must be a JSON object"))
      const given = CHAT_CAPS.filter((name) => typeof fields[name] === "number")
      // OpenAI's newer models refuse the older name, and many other hosts know no other.
      const usual = provider === "openai" || provider === "azure" || reasons(model) ? CHAT_CAPS[0] : CHAT_CAPS[1]
      const fee = searchFee(model)
      return Either.right<Reading>(
        merged(reading, {
          size: merged(reading.size, {
            // Hosts of this API differ on which of the two wins, and some take 0 for no cap.
            outputCap: Math.max(fields.max_completion_tokens ?? 0, fields.max_tokens ?? 0) || null,
            choices: fields.n ?? 1,
            extras: fee ? [{ counts: fee }] : [],
          }),
          capFields: (given.length > 0 ? given : [usual]).map((name): FieldPath => [name]),
          usageFlag: asks && objectIn(options).include_usage !== true ? ["stream_options", "include_usage"] : undefined,
          stores: body.store === true,
        }),
      )
    }),

  onEvent: (tally, chunk, type, { model }) => {
    if (type === "[DONE]") {
      tally.final ||= tally.reply.error === undefined
      return false
    }
    const choices = objectsIn(chunk.choices)
    for (const { delta } of choices) tally.seen.output = (tally.seen.output ?? 0) + tokensIn(delta)
    tally.began = Boolean(tally.seen.output)
    Object.assign(tally.seen, searchFee(model))
    for (const name of ["id", "model", "service_tier", "error"]) if (chunk[name]) tally.reply[name] = chunk[name]
    const usage = usageOf(chunk)
    if (!isRecord(usage) || !Object.values(usage).some(count)) return isRecord(usage) && choices.length === 0
    tally.reply.usage = usage
    // Some hosts put a running usage on every chunk.
    tally.final = choices.every((choice) => choice.finish_reason)
    return choices.length === 0 && !chunk.error
  },

  report: (reply, context) => {
    const report = tokenReport(reply, "chat", context)
    return report && withFees(report, searchFee(context.model) ?? {})
  },
}

/** The stored objects that a response builds on. */
export const responseInputs = ({ previous_response_id, conversation }: JsonObject): ReadonlyArray<string> =>
  [previous_response_id, objectIn(conversation).id ?? conversation].flatMap((id) => nameIn(id) ?? [])

/** OpenAI bills for a search, but not for opening a page or looking within it. */
const searchesIn = (items: ReadonlyArray<JsonObject>, { reading }: Context): Counts => ({
  [reading.unreported?.previewSearch ? "previewSearch" : "webSearch"]: items.filter(
    ({ type, action }) => type === "web_search_call" && (objectIn(action).type ?? "search") === "search",
  ).length,
  fileSearch: items.filter(({ type }) => type === "file_search_call").length,
})

const BILLED_ITEMS = new Set<unknown>(["web_search_call", "file_search_call", "image_generation_call"])

const LAST_EVENTS = ["response.completed", "response.incomplete", "response.failed"]

export const responses: Api = {
  // Codex hides the body of a 429, and with it the reason. It may come through a relay that hides who it is.
  deniedStatus: 400,

  read: (body, setting) =>
    Either.map(readText(body, setting), ({ fields, reading }): Reading => {
      const tools = objectsIn(body.tools)
      const drawing = tools.find(({ type }) => type === "image_generation")
      const imageModel = drawing && (nameIn(drawing.model) ?? "gpt-image-1")
      const previews = tools.some(({ type }) => nameIn(type)?.startsWith("web_search_preview"))
      return merged(reading, {
        size: merged(reading.size, {
          outputCap: fields.max_output_tokens || null,
          leastCap: 16,
          extras: drawing ? [{ model: imageModel, counts: { imageOutput: drawnTokens(drawing) } }] : [],
        }),
        capFields: [["max_output_tokens"]],
        inputs: responseInputs(body),
        stores: body.store !== false,
        // The preview tool has a fee of its own on a model that does not reason.
        unreported: { previewSearch: previews && !reasons(setting.model), imageModel },
      })
    }),

  onEvent: (tally, event, type, context) => {
    const { reply, seen } = tally
    const response = objectIn(event.response)
    reply.id ??= response.id
    tally.began ||= type.startsWith("response.output_") || type.endsWith(".delta")
    if (type.endsWith(".delta")) seen.output = (seen.output ?? 0) + tokensIn(event.delta)
    else if (type === "error") reply.error = event
    else if (type === "response.output_item.done" && BILLED_ITEMS.has(objectIn(event.item).type)) {
      const { result: _picture, ...item } = objectIn(event.item)
      reply.output = [...objectsIn(reply.output), item]
      Object.assign(seen, searchesIn(objectsIn(reply.output), context))
    } else if (LAST_EVENTS.includes(type)) {
      const output = objectsIn(response.output)
      tally.began ||= output.length > 0
      // Some hosts leave the items out of the last event.
      const fuller = output.filter((item) => BILLED_ITEMS.has(item.type)).length >= objectsIn(reply.output).length
      const failed = type === "response.failed"
      Object.assign(reply, response, { output: fuller ? output : reply.output }, failed && { error: event })
      tally.final = !failed || Object.values(objectIn(response.usage)).some(count)
    }
  },

  report: (reply, context) => {
    const report = tokenReport(reply, "responses", context)
    if (report === null) return null
    const items = objectsIn(reply.output)
    // A picture is billed at its own model's price, and is not in the usage.
    const extras = items
      .filter(({ type, status }) => type === "image_generation_call" && status !== "failed")
      .map((item) => ({
        model: context.reading.unreported?.imageModel ?? "gpt-image-1",
        counts: { imageOutput: drawnTokens(item) },
      }))
    const usage = withFees(report, searchesIn(items, context))
    return merged(usage, { extras, estimated: report.estimated === true || extras.length > 0 })
  },
}

/** Compaction takes no output cap, and stores nothing. */
export const compaction: Api = {
  ...responses,
  read: (body, setting) =>
    Either.map(responses.read(body, setting), (reading) => ({
      ...reading,
      size: { ...reading.size, leastCap: null },
      stores: false,
    })),
}

export const embeddings: Api = {
  bulk: "vectors",
  read: (body, setting) =>
    Either.map(readText(body, setting), ({ reading }) => ({
      size: { ...NO_OUTPUT, inputTokens: reading.size.inputTokens },
      streams: false,
      fallbacks: reading.fallbacks ?? [],
    })),
  report: (reply, { extract, provider }) => {
    const usage = objectIn(reply.usage)
    const prompt_tokens = Math.max(count(usage.prompt_tokens), count(usage.total_tokens))
    const input = extract("openai", "embeddings", { prompt_tokens })?.input_tokens
    const estimated = count(usage.prompt_tokens) > 0 && usage.prompt_tokens !== prompt_tokens
    return input
      ? { counts: { input }, reasoningTokens: 0, extras: [], estimated, statedMicros: statedCost(usage, provider) }
      : null
  },
}
