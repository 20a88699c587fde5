// A model provider that answers at once, whole or as a stream.
import { createServer } from "node:http"
import { json } from "node:stream/consumers"

const about = { id: "c", created: 1, model: "gpt-4o-mini" }
const usage = { prompt_tokens: 300, completion_tokens: 3, total_tokens: 303 }
const message = { role: "assistant", content: "Hello there" }

const WHOLE = JSON.stringify({
  ...about,
  object: "chat.completion",
  choices: [{ index: 0, message, finish_reason: "stop" }],
  usage,
})

const [FIRST, ...REST] = [
  { choices: [{ index: 0, delta: message, finish_reason: null }] },
  { choices: [{ index: 0, delta: {}, finish_reason: "stop" }] },
  { choices: [], usage },
].map((chunk) => `data: ${JSON.stringify({ ...about, object: "chat.completion.chunk", ...chunk })}\n\n`)

const server = createServer(async (request, response) => {
  if (!(await json(request)).stream) return response.setHeader("content-type", "application/json").end(WHOLE)
  response.setHeader("content-type", "text/event-stream").write(FIRST)
  setTimeout(() => response.end(`${REST.join("")}data: [DONE]\n\n`), 2)
}).listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`))
