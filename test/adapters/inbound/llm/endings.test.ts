import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest"
import { HOSTS, standIn, startNode } from "../../../support/hosts.ts"
import { chatChunk, chatReply, emit, HELLO, messageReply, startProxy } from "../../../support/llm.ts"

const WORDS = "word ".repeat(60)

/** Sends a chat call, and leaves as soon as the provider has it. */
const leaveEarly = async (proxy, agent, body) => {
  const arriving = proxy.nextRequest()
  const leaving = new AbortController()
  const call = agent.openai.chat.completions
    .create({ model: "test-gpt", messages: HELLO, ...body }, { signal: leaving.signal })
    .catch(() => "left")
  const arrived = await arriving
  leaving.abort()
  expect(await call).toBe("left")
  return arrived
}

describe.each(HOSTS)("a proxied call that ends badly, on $name", ({ start }) => {
  let proxy
  let agent
  beforeAll(async () => {
    proxy = await startProxy(start)
  })
  beforeEach(async () => {
    proxy.reset()
    agent = await proxy.agent()
  })
  afterAll(() => proxy.stop())

  it("charges an aborted chat stream for its input and the output seen, and aborts the upstream", async () => {
    proxy.respond = (_, response) => emit(response, chatChunk({ content: WORDS }))
    for await (const _ of await agent.openai.chat.completions.create({
      model: "test-gpt",
      messages: HELLO,
      stream: true,
    }))
      break
    const [spend] = await agent.closed()
    await proxy.upstream.requests[0].hungUp
    expect(spend).toMatchObject({ status: "settled", estimated: true, output_tokens: 100 })
    expect(spend.input_tokens).toBeGreaterThan(0)
    expect(spend.amount).toBe(Math.ceil(spend.input_tokens * 1.25 + 1000) / 1e6)
  })

  it("charges an aborted message on the input that Anthropic reported", async () => {
    const usage = { input_tokens: 10, cache_read_input_tokens: 5000, output_tokens: 1 }
    proxy.respond = (_, response) =>
      emit(
        response,
        { type: "message_start", message: messageReply(usage) },
        { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: WORDS } },
      )
    const body = { model: "test-claude", max_tokens: 1000, messages: HELLO, stream: true }
    for await (const event of await agent.anthropic.messages.create(body)) if (event.type !== "message_start") break
    expect(await agent.closed()).toMatchObject([{ estimated: true, amount: 0.0101, input_tokens: 5010 }])
    await proxy.upstream.requests[0].hungUp
  })

  it("settles exactly when the client leaves after the usage, as Codex does", async () => {
    const response = { usage: { input_tokens: 800, output_tokens: 100 } }
    proxy.respond = (_, reply) => emit(reply, { type: "response.completed", response })
    for await (const _ of await agent.openai.responses.create({ model: "test-gpt", input: "Hi", stream: true })) break
    expect(await agent.closed()).toMatchObject([{ estimated: false, amount: 0.002 }])
  })

  it("charges a client that leaves before the provider has begun its stream", async () => {
    const { request, response } = await leaveEarly(proxy, agent, { stream: true })
    // Local workerd notices a lost client only when it next writes.
    emit(response, chatChunk({ role: "assistant" }))
    const [spend] = await agent.closed()
    await request.hungUp
    expect(spend).toMatchObject({ status: "settled", estimated: true, output_tokens: 0 })
    expect(spend.amount).toBeGreaterThan(0)
  })

  it("charges a stream that the provider breaks off", async () => {
    const arriving = proxy.nextRequest()
    const opening = agent.openai.chat.completions.create({ model: "test-gpt", messages: HELLO, stream: true }).then()
    const { response } = await arriving
    emit(response, chatChunk({ content: WORDS }))
    const chunks = (await opening)[Symbol.asyncIterator]()
    await chunks.next()
    response.destroy()
    await chunks.next().catch(() => {})
    expect(await agent.closed()).toMatchObject([{ status: "settled", estimated: true, output_tokens: 100 }])
  })

  it.each([
    ["has no usage", () => chatReply(null)],
    ["has a usage of zeros", () => chatReply({ prompt_tokens: 0, completion_tokens: 0 })],
    ["has a negative usage", () => chatReply({ prompt_tokens: 5, completion_tokens: -5 })],
    ["is not JSON", (_, response) => response.end("<html>")],
    ["is a gateway's timeout", (_, response) => response.writeHead(504).end()],
    ["never comes, though the request was read", (_, response) => response.destroy()],
  ])("charges the whole hold if the reply %s", async (_, respond) => {
    proxy.respond = respond
    await agent.chat({ model: "cents", max_tokens: 7 })
    expect(await agent.closed()).toMatchObject([{ status: "settled", estimated: true, amount: 0.07 }])
  })

  it.each([400, 401, 429, 500, 529])("releases on the provider's %i", async (status) => {
    proxy.respond = (_, response) => response.writeHead(status).end("no")
    expect(await agent.chat({ stream: true })).toMatchObject({ status, body: "no" })
    expect(await agent.closed()).toMatchObject([{ status: "released", amount: 0 }])
  })

  it("does not follow a redirect", async () => {
    proxy.respond = (_, response) => response.writeHead(307, { location: `${proxy.upstream.url}/elsewhere` }).end()
    expect(await agent.chat()).toMatchObject({ status: 502, body: { error: { code: "upstream_error" } } })
    expect(proxy.upstream.requests).toHaveLength(1)
    expect(await agent.closed()).toMatchObject([{ status: "released" }])
  })

  it("releases if the provider cannot be reached, and sends nothing without a provider key", async () => {
    const gone = await standIn(() => ({}))
    const other = await startProxy(start, { OPENAI_UPSTREAM_URL: gone.url, ANTHROPIC_API_KEY: "" })
    onTestFinished(other.stop)
    await gone.stop()
    const caller = await other.agent()
    expect(await caller.chat()).toMatchObject({ status: 502, body: { error: { code: "upstream_error" } } })
    const keyless = await caller.post("/v1/messages", { model: "test-claude", max_tokens: 1, messages: HELLO })
    expect(keyless.body.error.message).toContain("no ANTHROPIC_API_KEY")
    expect(keyless.headers.get("x-should-retry")).toBe("false")
    expect(await caller.closed()).toMatchObject([{ status: "released" }])
  })

  it("leaves no hold open, whenever clients leave", async () => {
    const leave = async (afterMs) => {
      const body = { model: "cents", max_tokens: 1, messages: HELLO }
      const signal = AbortSignal.timeout(afterMs)
      // The body is not read: in Node 20, reading one that has just been aborted can hang.
      const request = { method: "POST", headers: { "x-api-key": agent.key }, body: JSON.stringify(body), signal }
      await fetch(`${proxy.server.url}/v1/chat/completions`, request).catch(() => {})
    }
    for (let afterMs = 1; afterMs <= 40; afterMs++) await leave(afterMs)
    await agent.chat()
    await vi.waitFor(async () => {
      const spends = await agent.spends()
      expect(spends.filter(({ status }) => status === "held")).toEqual([])
      expect(spends.filter(({ amount }) => amount > 0).length).toBeGreaterThanOrEqual(proxy.upstream.requests.length)
    }, 20_000)
  })
})

it("sends nothing for a client that leaves while it waits for room", async () => {
  const proxy = await startProxy(startNode)
  onTestFinished(proxy.stop)
  const agent = await proxy.agent({ limit: 1 })
  const { spend_id } = await agent.spend(0.95)
  const body = { model: "cents", max_tokens: 10, messages: HELLO }
  const leaving = new AbortController()
  const waiting = agent.openai.chat.completions.create(body, { signal: leaving.signal }).catch(() => "left")
  await agent.chat({ ...body, max_tokens: 1 })
  leaving.abort()
  expect(await waiting).toBe("left")
  await agent.get(`/v1/spends/${spend_id}`)
  await agent.post(`/v1/spends/${spend_id}/release`)
  await agent.chat({ ...body, max_tokens: 2 })
  expect(await proxy.server.stop()).toMatchObject({ code: 0 })
  expect(proxy.upstream.requests.map((request) => JSON.parse(request.body).max_tokens)).toEqual([1, 2])
})

it("lets a stream finish on SIGTERM, and settles it before exiting", async () => {
  const proxy = await startProxy(startNode)
  onTestFinished(proxy.stop)
  const agent = await proxy.agent()
  const arriving = proxy.nextRequest()
  const call = agent.chat({ stream: true })
  const { response } = await arriving
  emit(response, chatChunk({ content: "Hi" }))

  const stopped = proxy.server.stop()
  await vi.waitFor(() => expect(proxy.server.call("GET", "/ready")).resolves.toMatchObject({ status: 503 }), 20_000)
  emit(response, { choices: [], usage: { prompt_tokens: 800, completion_tokens: 100 } }, "[DONE]").end()
  expect((await call).body).toMatch(/data: \[DONE\]\n\n$/)
  expect(await stopped).toMatchObject({ code: 0 })

  const restarted = await startNode({}, { folder: proxy.server.folder })
  onTestFinished(async () => void (await restarted.stop()))
  expect((await restarted.owner("GET", "/spends")).data).toMatchObject([{ status: "settled", amount: 0.002 }])
})

it("charges the whole hold for a call that is not streamed and is abandoned", async () => {
  const proxy = await startProxy(startNode)
  onTestFinished(proxy.stop)
  const agent = await proxy.agent()
  const { request } = await leaveEarly(proxy, agent, { model: "cents", max_tokens: 7 })
  await request.hungUp
  expect(await agent.closed()).toMatchObject([{ status: "settled", estimated: true, amount: 0.07 }])
})
