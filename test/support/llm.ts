import { once } from "node:events"
import { request as httpRequest } from "node:http"
import Anthropic from "@anthropic-ai/sdk"
import OpenAI from "openai"
import { expect, vi } from "vitest"
import { standIn } from "./hosts.ts"

export const OPENAI_KEY = "sk-proj-provider-secret-0123456789"
export const ANTHROPIC_KEY = "sk-ant-api03-provider-secret-0123456789"

/** Round prices, in dollars per million tokens, so that a test does not move with the catalogue. */
export const PRICES = {
  "test-gpt": { input: 1.25, cache_read: 0.625, output: 10 },
  "test-claude": { input: 10, output: 50, cache_read: 1, cache_write: 12.5, cache_write_1h: 20 },
  /** Each output token costs a cent, and input nothing. */
  cents: { input: 0, output: 10_000 },
}

export const HELLO = [{ role: "user", content: "Hello" }]

export const chatReply = (usage = { prompt_tokens: 8, completion_tokens: 2 }, more = {}) => ({
  id: "chatcmpl-1",
  object: "chat.completion",
  choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: "Hi" } }],
  usage,
  ...more,
})

export const chatChunk = (delta, finish_reason = null) => ({
  id: "chatcmpl-1",
  object: "chat.completion.chunk",
  choices: [{ index: 0, delta, finish_reason }],
})

export const messageReply = (usage) => ({ id: "msg_1", type: "message", role: "assistant", content: [], usage })

export const sse = (event) =>
  typeof event === "string"
    ? `data: ${event}\n\n`
    : `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`

/** Writes events to a stand-in's response, and leaves it open. */
export const emit = (response, ...events) => {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" })
  for (const event of events) response.write(sse(event))
  return response
}

/** A server with both providers behind it, played by `respond`, which each test sets. */
export const startProxy = async (start, env = {}) => {
  const proxy = { respond: (_request, _response): unknown => chatReply() }
  const upstream = await standIn((request, response) => {
    request.hungUp = once(response, "close")
    return proxy.respond(request, response)
  })
  // Closing an idle connection just as the proxy reuses it would fail a call at random.
  upstream.server.keepAliveTimeout = 0
  const server = await start({
    OPENAI_API_KEY: OPENAI_KEY,
    ANTHROPIC_API_KEY: ANTHROPIC_KEY,
    OPENAI_UPSTREAM_URL: upstream.url,
    ANTHROPIC_UPSTREAM_URL: upstream.url,
    ...env,
  })
  const setPolicy = (policy = {}) => server.owner("PUT", "/policy", { prices: PRICES, ...policy })
  await setPolicy()

  const agent = async (details) => {
    const made = await server.agent(details)
    const options = { apiKey: made.key, maxRetries: 0 }
    const spends = async () => (await server.owner("GET", `/spends?key_id=${made.id}&limit=200`)).data
    /** The key's spends, newest first, once there are `count` and none is held. */
    const closed = (count = 1) =>
      vi.waitFor(async () => {
        const all = await spends()
        expect(all.map(({ status }) => status === "held")).toEqual(Array(count).fill(false))
        return all
      }, 25_000)
    return {
      ...made,
      spends,
      closed,
      chat: (body, headers) =>
        made.post("/v1/chat/completions", { model: "test-gpt", messages: HELLO, ...body }, headers),
      openai: new OpenAI({ ...options, baseURL: `${server.url}/v1` }),
      anthropic: new Anthropic({ ...options, authToken: null, baseURL: server.url }),
    }
  }

  return Object.assign(proxy, {
    server,
    upstream,
    agent,
    setPolicy,
    /** Leaves the next request unanswered, and gives it to the test. */
    nextRequest: () =>
      new Promise((arrived) => {
        proxy.respond = (request, response) => arrived({ request, response })
      }),
    /** The status that a body of this declared length gets before any of it is sent. */
    declare: async (path, key, length) => {
      const headers = { "x-api-key": key, "content-length": length }
      const request = httpRequest(server.url + path, { method: "POST", headers })
      request.flushHeaders()
      const [{ statusCode }] = await once(request, "response")
      request.on("error", () => {}).destroy()
      return statusCode
    },
    reset: () => {
      upstream.requests.length = 0
      proxy.respond = () => chatReply()
    },
    stop: async () => {
      await upstream.stop()
      await server.stop()
    },
  })
}
