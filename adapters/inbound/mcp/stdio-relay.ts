import { once } from "node:events"
import { request as httpRequest, type IncomingMessage } from "node:http"
import { request as httpsRequest } from "node:https"
import { json } from "node:stream/consumers"
import { setTimeout as sleep } from "node:timers/promises"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import { ErrorCode, type JSONRPCMessage, type JSONRPCRequest } from "@modelcontextprotocol/sdk/types.js"
import * as Redacted from "effect/Redacted"
import { createParser } from "eventsource-parser"
import { isRecord } from "../../../ports/model/fields.ts"

/** For every message but a tool call, which may rightly wait hours for a human. */
const QUIET_LIMIT_MS = 30_000
/** How long, once the client has gone, the calls already sent get to be answered. */
const GRACE_MS = 5000

const write = (message: unknown) => process.stdout.write(`${JSON.stringify(message)}\n`)

const refuse = (id: JSONRPCRequest["id"] | null, code: number, message: string) =>
  write({ jsonrpc: "2.0", id, error: { code, message } })

/** Not `fetch`, which gives up on a reply after five minutes. */
const post = async (url: string, headers: Record<string, string>, message: JSONRPCMessage, signal: AbortSignal) => {
  const send = new URL(url).protocol === "https:" ? httpsRequest : httpRequest
  // A connection each: a kept one can be closed by the server just as a spend is sent on it.
  const request = send(url, { method: "POST", headers, signal, agent: false })
  request.on("error", () => {}).setSocketKeepAlive(true, QUIET_LIMIT_MS)
  if (!("method" in message && message.method === "tools/call"))
    request.setTimeout(QUIET_LIMIT_MS, () => request.destroy(new Error("no answer")))
  const [response] = await once(request.end(JSON.stringify(message)), "response")
  return response as IncomingMessage
}

const isStream = ({ headers }: IncomingMessage) => headers["content-type"]?.startsWith("text/event-stream") === true

async function* messagesIn(response: IncomingMessage): AsyncGenerator<unknown> {
  if (!isStream(response)) return yield await json(response)
  const events: Array<string> = []
  const parser = createParser({ onEvent: ({ data }) => events.push(data) })
  for await (const chunk of response.setEncoding("utf8")) {
    parser.feed(chunk)
    for (const data of events.splice(0)) if (data !== "") yield JSON.parse(data)
  }
}

interface Flight {
  readonly id: JSONRPCRequest["id"] | undefined
  readonly abort: AbortController
  /** The server has begun to wait for a human. */
  waiting: boolean
}

/** Carries a stdio client's messages to a server's `/mcp`, until `stopping`. Each request gets one answer. */
export const relayTo = async (url: string, key: Redacted.Redacted | null, stopping: Promise<void>): Promise<void> => {
  if (key === null) console.error("spendgate: SPENDGATE_API_KEY is not set, so only the public tools are offered.")
  const headers: Record<string, string> = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    ...(key !== null && { authorization: `Bearer ${Redacted.value(key)}` }),
  }
  const send = (message: JSONRPCMessage, { abort }: Flight) => post(`${url}/mcp`, headers, message, abort.signal)

  /** Gives the reason if the server's answer could not be passed on. */
  const exchange = async (request: JSONRPCRequest, flight: Flight): Promise<string | null> => {
    const response = await send(request, flight)
    flight.waiting = isStream(response)
    const foreign = `The answer from ${url}/mcp (HTTP ${response.statusCode}) is not MCP. Check SPENDGATE_URL.`
    try {
      for await (const reply of messagesIn(response)) {
        if (!isRecord(reply)) return foreign
        if (reply.jsonrpc !== "2.0")
          return isRecord(reply.error) ? `${foreign} It says: ${String(reply.error.message)}` : foreign
        if ("method" in reply) {
          write(reply)
          continue
        }
        if (!isRecord(reply.result) && !isRecord(reply.error)) return foreign
        const version = request.method === "initialize" && isRecord(reply.result) && reply.result.protocolVersion
        if (typeof version === "string" && /^[\w-]+$/.test(version)) headers["mcp-protocol-version"] = version
        // A request that the server could not read is refused with no id, which a client would never match.
        write({ ...reply, id: request.id })
        return null
      }
    } catch (error) {
      if (error instanceof SyntaxError) return foreign
      throw error
    }
    throw new Error("the stream ended early")
  }

  const answer = async (request: JSONRPCRequest, flight: Flight) => {
    const failure = await exchange(request, flight).catch(({ code, message }: NodeJS.ErrnoException) => {
      const { aborted, reason } = flight.abort.signal
      // A cancelled request takes no answer.
      if (reason === "cancelled") return null
      const cause = aborted ? "the relay is stopping" : (code ?? message)
      return `No answer from SpendGate at ${url} (${cause}). Nothing is approved until it answers.`
    })
    if (failure !== null) refuse(request.id, ErrorCode.InternalError, failure)
  }

  const notify = (message: JSONRPCMessage, flight: Flight) =>
    send(message, flight).then(
      (response) => void response.destroy(),
      () => {},
    )

  const flights = new Map<Flight, Promise<void>>()
  const transport = new StdioServerTransport()
  transport.onerror = () => refuse(null, ErrorCode.ParseError, "Each line must be one JSON-RPC message.")
  transport.onmessage = (message) => {
    const request = "method" in message && "id" in message ? message : null
    if (request === null && "method" in message && message.method === "notifications/cancelled") {
      const cancelled = message.params?.requestId ?? null
      for (const { id, abort } of flights.keys()) if (id === cancelled) abort.abort("cancelled")
    }
    const flight = { id: request?.id, abort: new AbortController(), waiting: false }
    const work = request === null ? notify(message, flight) : answer(request, flight)
    flights.set(
      flight,
      work.finally(() => flights.delete(flight)),
    )
  }

  // The transport closes itself on a line that is too long to hold.
  const closed = new Promise<void>((resolve) => {
    transport.onclose = resolve
  })

  await transport.start()
  await Promise.race([stopping, closed])
  await transport.close()
  for (const { waiting, abort } of flights.keys()) if (waiting) abort.abort()
  await Promise.race([Promise.all(flights.values()), sleep(GRACE_MS, undefined, { ref: false })])
  for (const { abort } of flights.keys()) abort.abort()
  await Promise.all(flights.values())
  await new Promise((flushed) => process.stdout.write("", flushed))
}
