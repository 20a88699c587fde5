import { Server } from "@modelcontextprotocol/sdk/server/index.js"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { CallToolRequestSchema } from "@modelcontextprotocol/sdk/types.js"
import { describe, expect, it, onTestFinished } from "vitest"
import { failureOf, useWalletRig } from "../../../support/anvil-wallet.ts"
import { standIn } from "../../../support/hosts.ts"
import { mcpOverHttp } from "../../../support/mcp.ts"

const rig = useWalletRig()

const text = (value) => [{ type: "text", text: JSON.stringify(value) }]

/** The official SDK's server, selling one tool in-band, and its client over the guard's fetch. */
const openShop = async (enableJsonResponse, options) => {
  const shopper = await rig.shopper(options)
  const { seller, wallet } = shopper
  const shop = {
    ...shopper,
    demand: (challenge) => ({ isError: true, structuredContent: challenge, content: text(challenge) }),
    work: async (payment) => ({
      content: text("goods"),
      _meta: { "x402/payment-response": await seller.settle(payment) },
    }),
  }
  const { url, stop } = await standIn(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end()
    const server = new Server({ name: "shop", version: "1" }, { capabilities: { tools: {} } })
    server.setRequestHandler(CallToolRequestSchema, ({ params }, extra) => {
      const payment = params._meta?.["x402/payment"]
      if (payment === undefined) return shop.demand(seller.challenge())
      seller.payments.push(payment)
      return shop.work(payment, extra)
    })
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse })
    await server.connect(transport)
    await transport.handleRequest(request, response, JSON.parse(request.body))
  })
  const mcp = await mcpOverHttp(url, null, { fetch: wallet.fetch })
  onTestFinished(() => Promise.all([mcp.close(), stop()]))
  return Object.assign(shop, mcp)
}

describe.each([
  { name: "JSON", json: true },
  { name: "an event stream", json: false },
])("an MCP seller that demands payment in a result, as $name", ({ json }) => {
  it("is paid for each call, until the budget stops it", async () => {
    const { use, paid, counted, spends } = await openShop(json, { limit: 0.6 })
    expect([await use("find", {}), await use("find", {})]).toEqual(["goods", "goods"])
    expect((await failureOf(use("find", {}))).code).toBe("blocked")
    expect([await paid(), await counted()]).toEqual([500_000, { spent: 0.5, held: 0 }])
    expect((await spends())[0]).toMatchObject({ source: "x402", merchant: "127.0.0.1" })
  })

  it("is paid once when it settles and then fails", async () => {
    const shop = await openShop(json)
    const { work } = shop
    shop.work = async (payment) => (await work(payment)) && { isError: true, content: text("broken") }
    for (let turn = 0; turn < 2; turn++) await expect(shop.use("find", { q: 1 })).rejects.toThrow("broken")
    await shop.wallet.reconcile()
    expect([shop.signed(), await shop.paid(), await shop.counted()]).toEqual([1, 250_000, { spent: 0.25, held: 0 }])
  })
})

it("progress reaches the caller while a paid tool is still working", async () => {
  const shop = await openShop(false)
  const { work } = shop
  let onprogress
  const heard = new Promise((resolve) => {
    onprogress = resolve
  })
  shop.work = async (payment, { _meta, sendNotification }) => {
    const params = { progressToken: _meta.progressToken, progress: 1 }
    await sendNotification({ method: "notifications/progress", params })
    await heard
    return work(payment)
  }
  expect(await shop.use("find", {}, { onprogress })).toBe("goods")
  await expect.poll(shop.counted, { timeout: 30_000 }).toEqual({ spent: 0.25, held: 0 })
})

it.each([
  ["text alone", 1, (challenge) => ({ isError: true, content: text(challenge) })],
  ["the earlier wrapper", 1, (data) => ({ isError: true, content: text({ "x402/error": { code: 402, data } }) })],
  ["a result that is no error", 0, (challenge) => ({ structuredContent: challenge, content: text(challenge) })],
])("a challenge in %s gets %i signatures", async (_, signatures, demand) => {
  const shop = Object.assign(await openShop(true), { demand })
  await shop.use("find", {})
  expect(shop.signed()).toBe(signatures)
})

it("a call that carries its own payment is not paid again", async () => {
  const shop = await openShop(true)
  shop.work = () => shop.demand(shop.seller.challenge())
  const { isError } = await shop.client.callTool({ name: "find", _meta: { "x402/payment": {} } })
  expect([isError, shop.signed()]).toEqual([true, 0])
})

it("a human is asked about a dear call, which is then paid in-band", async () => {
  const { use, paid, pendingAction } = await openShop(false, { offer: { amount: "2000000" } })
  const calling = use("find", {})
  await rig.server.owner("POST", `/actions/${(await pendingAction()).id}/approve`, {})
  expect([await calling, await paid()]).toEqual(["goods", 2_000_000])
})
