import { expect, vi } from "vitest"
import { OWNER_KEY } from "./hosts.ts"

export const TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
export const PARENT_ID = "00f067aa0ba902b7"
export const TRACED = { traceparent: `00-${TRACE_ID}-${PARENT_ID}-01` }

export const logLines = (server) =>
  server
    .logs()
    .split("\n")
    .slice(0, -1)
    .flatMap((line) =>
      line.includes('{"time"') ? [JSON.parse(line.slice(line.indexOf('{"time"'), line.lastIndexOf("}") + 1))] : [],
    )

export const logged = (server, line) =>
  vi.waitFor(() => expect(logLines(server)).toContainEqual(expect.objectContaining(line)), 15_000)

/** Each sample by its name and labels, without the prefix. */
export const scrape = async (server) => {
  const { body } = await server.call("GET", "/metrics", { key: OWNER_KEY })
  return Object.fromEntries(
    [...body.matchAll(/^spendgate_(.+) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]),
  )
}

/** The spans that a stand-in collector has been sent as JSON, each with its attributes as an object. */
export const spansAt = (collector) =>
  collector.requests
    .flatMap(({ body }) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans)
    .map((span) => ({
      ...span,
      attributes: Object.fromEntries(span.attributes.map(({ key, value }) => [key, Object.values(value)[0]])),
    }))
