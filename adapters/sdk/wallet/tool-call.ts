import * as Either from "effect/Either"
import { EventSourceParserStream } from "eventsource-parser/stream"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"
import { PAYMENT_META, RECEIPT_META } from "../../wire/x402.ts"

// An MCP seller may demand, take and acknowledge a payment inside a tool call and its result, at HTTP 200.

const record = (value: unknown): JsonObject => (isRecord(value) ? value : {})

export const jsonIn = (text: unknown): unknown =>
  typeof text === "string" ? Either.getOrUndefined(Either.try(() => JSON.parse(text))) : undefined

/** Null unless the body is an MCP tool call. */
export const toolCallIn = (body: unknown) => {
  if (!isRecord(body) || body.jsonrpc !== "2.0" || body.method !== "tools/call") return null
  const { _meta, ...params } = record(body.params)
  return {
    /** What is asked for. A client that tries again sends a new id and progress token. */
    params,
    alreadyPays: PAYMENT_META in record(_meta),
    paidWith: (payment: object) =>
      JSON.stringify({ ...body, params: { ...params, _meta: { ...record(_meta), [PAYMENT_META]: payment } } }),
  }
}

/** The challenge in a JSON-RPC response, bare or in the wrapper that earlier sellers use. */
export const challengeIn = (message: JsonObject | null): JsonObject | undefined => {
  const { isError, structuredContent, content } = record(message?.result)
  if (isError !== true) return undefined
  return [structuredContent, Array.isArray(content) ? jsonIn(record(content[0]).text) : null]
    .flatMap((each) => [record(each), record(record(record(each)["x402/error"]).data)])
    .find((each) => "x402Version" in each && "accepts" in each)
}

export const receiptIn = (message: JsonObject | null) => record(record(message?.result)._meta)[RECEIPT_META]

export const succeeded = (message: JsonObject | null) => isRecord(message?.result) && message.result.isError !== true

export interface Watched {
  /** For the caller, unread. */
  readonly response: Response
  /** The JSON-RPC response, or null if it never comes. */
  readonly answer: Promise<JsonObject | null>
  /** The seller sent something else first, such as progress, which must not wait for the answer. */
  readonly working: boolean
}

async function* messagesIn(body: ReadableStream<Uint8Array<ArrayBuffer>>, isStream: boolean): AsyncGenerator<unknown> {
  if (!isStream) return yield jsonIn(await new Response(body).text())
  const events = body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader()
  try {
    for (let event = await events.read(); !event.done; event = await events.read())
      if (event.value.data !== "") yield jsonIn(event.value.data)
  } finally {
    events.cancel().catch(() => {})
  }
}

/** Reads a copy of the reply to a tool call, and resolves at its first message. */
export const watch = (original: Response): Promise<Watched> | Watched => {
  const type = original.headers.get("content-type")?.toLowerCase() ?? ""
  const isStream = type.includes("text/event-stream")
  if (original.status !== 200 || original.body === null || !(isStream || type.includes("json")))
    return { response: original, answer: Promise.resolve(null), working: false }
  const [ours, theirs] = original.body.tee()
  const response = new Response(theirs, original)
  return new Promise((resolve) => {
    const read = async () => {
      for await (const message of messagesIn(ours, isStream)) {
        if (isRecord(message) && !("method" in message)) return message
        resolve({ response, answer, working: true })
      }
      return null
    }
    const answer = read().catch(() => null)
    answer.then(() => resolve({ response, answer, working: false }))
  })
}
