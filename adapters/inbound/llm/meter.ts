import * as Option from "effect/Option"
import { createParser } from "eventsource-parser"
import { textTokens } from "../../../core/metering/hold.ts"
import type { Ending, Report } from "../../../core/metering/settlement.ts"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"
import type { Api } from "./request.ts"
import { anthropicReport, objectIn, objectsIn, openAiReport, searchesIn } from "./usage.ts"

/** Watches a reply go by. */
export interface Meter {
  readonly feed: (text: string) => void
  /** What the call is charged on, if the reply goes no further. */
  readonly ending: () => Ending
}

const parsed = (text: string): JsonObject => objectIn(Option.getOrNull(Option.liftThrowable(JSON.parse)(text)))

const endingOf = (report: Report | null): Ending =>
  report === null ? { kind: "unknown" } : { kind: "reported", report }

/** What a stream has told so far. */
interface Tally {
  report: Report | null
  /** Whether `report` is the provider's last word. */
  final: boolean
  /** Anthropic's usage, which comes in pieces. */
  usage: JsonObject
  readonly seen: { output: number; webSearch: number; fileSearch: number }
}

const NOT_OUTPUT = new Set(["type", "role", "id", "signature", "data"])

/** The text in a delta, whether it is prose, reasoning or a tool's arguments. */
const tokensIn = (value: unknown, depth = 4): number => {
  if (typeof value === "string") return textTokens(value)
  if (typeof value !== "object" || value === null || depth === 0) return 0
  return Object.entries(value).reduce(
    (sum, [name, child]) => sum + (NOT_OUTPUT.has(name) ? 0 : tokensIn(child, depth - 1)),
    0,
  )
}

const onChatChunk = (tally: Tally, chunk: JsonObject) => {
  const choices = objectsIn(chunk.choices)
  for (const { delta } of choices) tally.seen.output += tokensIn(delta)
  const report = openAiReport(chunk)
  if (report === null) return
  tally.report = report
  // Some hosts put a running usage on every chunk.
  tally.final = choices.every((choice) => choice.finish_reason)
}

const onResponseEvent = (tally: Tally, event: JsonObject, type: string) => {
  if (type.endsWith(".delta")) tally.seen.output += tokensIn(event.delta)
  else if (type === "response.output_item.done") {
    const { webSearch, fileSearch } = searchesIn([objectIn(event.item)])
    tally.seen.webSearch += webSearch
    tally.seen.fileSearch += fileSearch
  } else if (type === "response.completed" || type === "response.incomplete" || type === "response.failed") {
    const report = openAiReport(objectIn(event.response))
    const webSearch = Math.max(report?.counts.webSearch ?? 0, tally.seen.webSearch)
    const fileSearch = Math.max(report?.counts.fileSearch ?? 0, tally.seen.fileSearch)
    tally.report = report && { ...report, counts: { ...report.counts, webSearch, fileSearch } }
    tally.final = report !== null || type !== "response.failed"
  }
}

const onMessageEvent = (tally: Tally, event: JsonObject, type: string) => {
  if (type === "content_block_delta") tally.seen.output += tokensIn(event.delta)
  else if (type === "content_block_start") {
    if (objectIn(event.content_block).type === "web_search_tool_result") tally.seen.webSearch++
  } else if (type === "message_start" || type === "message_delta") {
    const usage = type === "message_start" ? objectIn(event.message).usage : event.usage
    if (!isRecord(usage)) return
    // Counts are cumulative, so one that is null or 0 is unchanged.
    const given = Object.entries(usage).filter(([, value]) => value !== null && value !== 0)
    tally.usage = { ...(type === "message_start" ? usage : tally.usage), ...Object.fromEntries(given) }
    tally.report = anthropicReport(tally.usage)
    tally.final = type === "message_delta" && objectIn(event.delta).stop_reason !== null
  } else if (type === "message_stop" && tally.report === null) tally.final = true
}

const ON_EVENT = { chat: onChatChunk, responses: onResponseEvent, messages: onMessageEvent }

export const eventMeter = (api: Exclude<Api, "embeddings">): Meter => {
  const tally: Tally = { report: null, final: false, usage: {}, seen: { output: 0, webSearch: 0, fileSearch: 0 } }
  const parser = createParser({
    onEvent: ({ event: name = "", data }) => {
      if (data === "[DONE]") tally.final ||= api === "chat"
      else {
        const event = parsed(data)
        ON_EVENT[api](tally, event, typeof event.type === "string" ? event.type : name)
      }
    },
  })
  return {
    feed: (text) => parser.feed(text),
    ending: () => {
      // A last event counts even without its blank line.
      parser.feed("\n\n")
      return tally.final ? endingOf(tally.report) : { kind: "cut", report: tally.report, seen: tally.seen }
    },
  }
}

/** A batch of vectors can run to a hundred megabytes, so its one figure is picked out in passing. */
export const embeddingsMeter = (): Meter => {
  let tail = ""
  let input = 0
  return {
    feed: (text) => {
      const window = tail + text
      input = Number(/"prompt_tokens"\s*:\s*(\d{1,12})\s*[,}]/.exec(window)?.[1] ?? input)
      tail = window.slice(-100)
    },
    ending: () => endingOf(input === 0 ? null : { counts: { input }, reasoningTokens: 0, extras: [] }),
  }
}

export const wholeReplyEnding = (api: Api, text: string): Ending =>
  endingOf(api === "messages" ? anthropicReport(objectIn(parsed(text).usage)) : openAiReport(parsed(text)))
