import { setImmediate as turn } from "node:timers/promises"
import { expect, it, onTestFinished, vi } from "vitest"
import { nodeTransport } from "../../../../adapters/outbound/models/node-transport.ts"
import { standIn } from "../../../support/hosts.ts"

/** A provider to which one call has been made, so that its connection lies idle. */
const withIdleConnection = async (respond = () => ({})) => {
  const provider = await standIn((request, response) => (request.method === "GET" ? {} : respond(response)))
  onTestFinished(provider.stop)
  const onSent = vi.fn()
  const send = (body) =>
    nodeTransport().send({ method: body ? "POST" : "GET", url: provider.url, headers: {}, body, onSent }).answer
  const pieces = (await send(null)).pieces()
  while (!(await pieces.next()).done);
  await turn()
  onSent.mockClear()
  provider.requests.length = 0
  return { provider, send, onSent }
}

it.each([10, 5e6])(
  "sends %i bytes once, on a new connection, if the provider has just closed the idle one",
  async (length) => {
    const { provider, send, onSent } = await withIdleConnection()
    provider.server.closeAllConnections()
    expect((await send(Buffer.alloc(length))).status).toBe(200)
    expect(provider.requests.map(({ body }) => body.length)).toEqual([length])
    expect(onSent).toHaveBeenCalledOnce()
  },
)

it.each([10, 5e6])("does not say that %i bytes left if the provider has gone altogether", async (length) => {
  const { provider, send, onSent } = await withIdleConnection()
  provider.stop()
  await expect(send(Buffer.alloc(length))).rejects.toBeDefined()
  expect(onSent).not.toHaveBeenCalled()
})

it("never repeats a request that left", async () => {
  const { provider, send, onSent } = await withIdleConnection((response) => response.destroy())
  await expect(send(Buffer.alloc(10))).rejects.toBeDefined()
  expect(provider.requests).toHaveLength(1)
  expect(onSent).toHaveBeenCalledOnce()
})
