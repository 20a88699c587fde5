import * as Either from "effect/Either"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { pieceMasker } from "../../../../adapters/inbound/llm/mask.ts"
import { embeddingsMeter, eventMeter } from "../../../../adapters/inbound/llm/meter.ts"
import { readCall } from "../../../../adapters/inbound/llm/request.ts"

const read = (api, body) =>
  Either.getOrThrow(readCall(api, Buffer.from(typeof body === "string" ? body : JSON.stringify(body))))

const SEEDED = { seed: 6, numRuns: 100 }

const piecesOf = (text) =>
  fc.array(fc.nat(text.length), { maxLength: 30 }).map((cuts) => {
    const ends = [0, ...cuts.toSorted((a, b) => a - b), text.length]
    return ends.slice(1).map((end, index) => text.slice(ends[index], end))
  })

describe("a request", () => {
  const data = "QUJD".repeat(250_000)
  const tokensOf = (part, model = "m") =>
    read("chat", { model, messages: [{ role: "user", content: [part] }] }).size.inputTokens

  it.each([
    { type: "image_url", image_url: { url: `data:image/png;base64,${data}` } },
    { type: "image_url", image_url: { url: "https://example.com/a.png" } },
    { type: "input_image", image_url: `data:image/png;base64,${data}` },
    { type: "tool_result", content: [{ type: "image", source: { type: "base64", data } }] },
  ])("counts an image in $type per image", (part) => {
    expect(Math.floor(tokensOf(part) / 100)).toBe(50)
  })

  it.each([
    { type: "document", source: { type: "base64", data } },
    { type: "file", file: { file_data: data } },
    { type: "input_file", file_data: data },
  ])("counts a PDF in $type well below its base64", (part) => {
    expect(Math.floor(tokensOf(part) / 1000)).toBe(105)
  })

  it("counts as text what only looks like an image", () => {
    expect(tokensOf({ type: "tool_use", input: { type: "image", data } })).toBeGreaterThan(data.length)
    expect(tokensOf({ type: "text", text: `data:image/png;base64,${data}` })).toBeGreaterThan(data.length)
  })

  it("counts each id of an input that is already tokens", () => {
    expect(read("embeddings", { model: "m", input: [Array(5000).fill(7)] }).size.inputTokens).toBeGreaterThan(5000)
  })

  it("may nest deeper than the call stack", () => {
    const deep = `{"model":"m","messages":${"[".repeat(200_000)}1${"]".repeat(200_000)}}`
    expect(read("chat", deep).size.inputTokens).toBeGreaterThan(0)
  })

  it("changes no byte but to ask a chat stream for its usage, and to drop a BOM", () => {
    const sent = (api, text) => Buffer.from(read(api, text).bytes).toString()
    const start = '{ "model":"m", "seed":12345678901234567890, "stream":true'
    expect(sent("chat", `\uFEFF${start}}\r\n`)).toBe(`${start},"stream_options":{"include_usage":true}}`)
    expect(sent("responses", `${start}}`)).toBe(`${start}}`)
    const declined = sent("chat", `${start},"stream_options":{"include_usage":false,"other":1}}`)
    expect(JSON.parse(declined).stream_options).toEqual({ include_usage: true, other: 1 })
  })

  it("is read or refused, whatever JSON it holds", () => {
    const names = fc.constantFrom("messages", "input", "tools", "type", "stream", "stream_options", "input_audio", "n")
    const survives = (fields) => {
      const call = readCall("chat", Buffer.from(JSON.stringify({ model: "m", ...fields })))
      expect(Either.isLeft(call) || Number.isInteger(call.right.size.inputTokens)).toBe(true)
    }
    fc.assert(fc.property(fc.dictionary(names, fc.jsonValue()), survives), SEEDED)
  })
})

describe("a reply, however it is cut into pieces,", () => {
  const endingAfter = (meter, pieces) => {
    for (const piece of pieces) meter.feed(piece)
    return meter.ending()
  }

  it.each([
    [
      "messages",
      () => eventMeter("messages"),
      'data: {"type":"message_start","message":{"usage":{"input_tokens":5,"output_tokens":1}}}\r\n\r\ndata: junk\n\n' +
        'event: message_delta\ndata: {"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":1234}}',
    ],
    ["embeddings", embeddingsMeter, '{"data":[],"usage":{"prompt_tokens": 1234,"total_tokens":1234}}'],
  ])("gives the same usage on %s", (_, meter, text) => {
    const reports = (pieces) => {
      expect(endingAfter(meter(), pieces)).toMatchObject({ kind: "reported", report: { counts: { input: 1234 } } })
    }
    fc.assert(fc.property(piecesOf(text), reports), SEEDED)
  })

  it("loses the provider's key and nothing else", () => {
    const key = "sk-sk-0123456789abcdef"
    const masks = (pieces) => {
      const mask = pieceMasker(key)
      expect(pieces.map((piece) => mask(piece, false)).join("") + mask("", true)).toBe("sk-[masked] s[masked] sk-sk")
    }
    fc.assert(fc.property(piecesOf(`sk-${key} s${key} sk-sk`), masks), SEEDED)
  })
})

it("keeps the input that a message began with, if its last event says 0", () => {
  const meter = eventMeter("messages")
  meter.feed('data: {"type":"message_start","message":{"usage":{"input_tokens":50,"output_tokens":0}}}\n\n')
  meter.feed('data: {"type":"message_delta","usage":{"input_tokens":0,"output_tokens":7}}\n\n')
  expect(meter.ending()).toMatchObject({ kind: "reported", report: { counts: { input: 50, output: 7 } } })
})

it("does not take a message's output alone for its usage", () => {
  const meter = eventMeter("messages")
  meter.feed('data: {"type":"message_delta","usage":{"input_tokens":0,"output_tokens":7}}\n\n')
  expect(meter.ending().kind).toBe("unknown")
})

it("takes a running usage for an estimate, and a finished stream with none for unknown", () => {
  const [running, silent] = [eventMeter("chat"), eventMeter("chat")]
  running.feed('data: {"choices":[{"delta":{}}],"usage":{"prompt_tokens":9,"completion_tokens":1}}\n\n')
  silent.feed("data: [DONE]\n\n")
  expect([running.ending().kind, silent.ending().kind]).toEqual(["cut", "unknown"])
})

it.each([{ input_audio: {} }, { type: "image" }, { file_data: "x" }, { type: "base64", data: "x" }])(
  "%j beside a text does not hide it from the hold",
  (disguise) => {
    const text = "word ".repeat(60_000)
    for (const message of [
      { role: "user", content: text, ...disguise },
      { role: "user", content: [{ text, ...disguise }] },
    ]) {
      expect(read("chat", { model: "m", messages: [message] }).size.inputTokens).toBeGreaterThan(100_000)
    }
  },
)
