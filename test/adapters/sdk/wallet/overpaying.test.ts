import { x402UptoPermit2ProxyABI, x402UptoPermit2ProxyAddress } from "@x402/evm"
import { describe, expect, it } from "vitest"
import { NETWORK, newAccount } from "../../../support/anvil.ts"
import { useWalletRig } from "../../../support/anvil-wallet.ts"

const rig = useWalletRig()

describe("a request that is repeated after a 500", () => {
  const form = (byte) => {
    const body = new FormData()
    body.set("note", "scan")
    body.set("file", new Blob([new Uint8Array([45, 45, 0, byte])]), "scan.bin")
    return body
  }
  const call = (id, q) =>
    JSON.stringify({
      jsonrpc: "2.0",
      id,
      method: "tools/call",
      params: { name: "find", arguments: { q }, _meta: { progressToken: id } },
    })
  const post = (url, body) => [url, { method: "POST", body }]

  it.each([
    ["a form", (url) => [form(255), form(255), form(254)].map((body) => post(url, body))],
    [
      "a form in a Request",
      (url) => [form(255), form(255), form(254)].map((body) => [new Request(...post(url, body))]),
    ],
    ["JSON in another order", (url) => ['{"a":1,"b":2}', '{ "b":2, "a":1 }', '{"a":2}'].map((body) => post(url, body))],
    ["a tool call with a new id", (url) => [call(1, "a"), call(2, "a"), call(3, "b")].map((body) => post(url, body))],
    ["a URL with a new fragment", (url) => [[`${url}/#1`], [`${url}/#2`], [`${url}/?3`]]],
  ])("is signed once, and a different one again: %s", async (_, requests) => {
    const { wallet, seller, signed } = await rig.shopper()
    seller.onPayment = ({ response }) => response.writeHead(500).end()
    const signatures = []
    for (const request of requests(seller.url)) {
      expect((await wallet.fetch(...request)).status).toBe(500)
      signatures.push(signed())
    }
    expect(signatures).toEqual([1, 1, 2])
  })
})

describe("of several offers", () => {
  const wide = {
    network: NETWORK,
    address: newAccount().address,
    symbol: "USDX",
    decimals: 18,
    name: "X",
    version: "1",
  }
  const upfront = { extra: { paymentFlow: "upfront" } }

  it.each([
    ["the cheapest is paid", [{ amount: "800000" }, { amount: "20000" }, { amount: "30000" }], 1],
    [
      "dollars are compared, not units",
      [{ amount: "800000" }, { amount: `2${"0".repeat(16)}`, asset: wide.address }],
      1,
    ],
    ["the seller's order decides a tie", [{ maxTimeoutSeconds: 70 }, { maxTimeoutSeconds: 60 }], 0],
    ["one that pays first comes last", [upfront, {}], 1],
  ])("%s", async (_, changes, chosen) => {
    const { wallet, seller, counted } = await rig.shopper({ offer: { amount: "20000" }, assets: [wide] })
    const accepts = changes.map((change) => ({ ...seller.offer, ...change }))
    seller.challenge = () => ({ x402Version: 2, accepts })
    seller.onPayment = ({ demand }) => demand()
    await wallet.fetch(seller.url)
    expect([seller.payments[0].accepted, await counted()]).toEqual([accepts[chosen], { spent: 0, held: 0.02 }])
  })
})

describe("an upto payment of $0.90", () => {
  const shopper = async (options) => {
    const offer = { scheme: "upto", amount: "900000", extra: { facilitatorAddress: rig.chain.relayer } }
    const made = await rig.shopper({ offer, ...options })
    /** The seller takes `amount`, and `lie` edits its receipt. */
    const buy = async (amount, lie) => {
      let receipt
      made.seller.onPayment = async ({ settle, deliver }) => {
        receipt = await settle({ amount })
        return deliver(200, { ...receipt, ...lie })
      }
      expect([(await made.wallet.fetch(made.seller.url)).status, receipt.success]).toEqual([200, true])
      return receipt
    }
    const countedWhenFinal = async () => {
      await rig.chain.finalize()
      expect(await made.wallet.reconcile()).toMatchObject({ open: 0, problems: [] })
      return made.counted()
    }
    return { ...made, buy, countedWhenFinal }
  }

  it.each([
    ["", {}],
    [", with an allowance in the same call", { eip2612GasSponsoring: { info: {} } }],
  ])("costs the $0.03 that was taken, once its block is final%s", async (_, extensions) => {
    const { wallet, seller, buy, paid, counted, countedWhenFinal } = await shopper()
    seller.challenge = () => ({ x402Version: 2, accepts: [seller.offer], extensions })
    await buy("30000")
    await wallet.reconcile()
    expect([await paid(), await counted()]).toEqual([30_000, { spent: 0, held: 0.9 }])
    expect(await countedWhenFinal()).toEqual({ spent: 0.03, held: 0 })
  })

  it("costs what was taken when the receipt claims less, and names a smaller payment", async () => {
    const { buy, countedWhenFinal } = await shopper()
    await buy("800000", await buy("10000"))
    expect(await countedWhenFinal()).toEqual({ spent: 0.81, held: 0 })
  })

  it("is found with no receipt, and after a restart", async () => {
    const store = new Map()
    const { wallet, guard, seller, counted } = await shopper({ store })
    seller.onPayment = ({ demand }) => demand()
    await wallet.fetch(seller.url)
    await seller.settle(seller.payments[0], { amount: "30000" })
    await rig.chain.finalize()
    await guard({ store: new Map(JSON.parse(JSON.stringify([...store]))) }).reconcile()
    expect(await counted()).toEqual({ spent: 0.03, held: 0 })
  })

  it("costs it all when no call to the proxy accounts for the used nonce", async () => {
    const { wallet, seller, buyer, countedWhenFinal } = await shopper()
    seller.onPayment = ({ demand }) => demand()
    await wallet.fetch(seller.url)
    await rig.chain.usePermit2Nonce(buyer.address, seller.payments[0].payload.permit2Authorization.nonce)
    await rig.chain.token("take", buyer.address, seller.offer.payTo, 1n)
    expect(await countedWhenFinal()).toEqual({ spent: 0.9, held: 0 })
  })

  it("costs it all when the call that names a smaller amount went to a look-alike of the proxy", async () => {
    const { wallet, seller, buyer, countedWhenFinal } = await shopper()
    seller.onPayment = ({ demand }) => demand()
    await wallet.fetch(seller.url)
    const { client, send } = rig.chain
    const { address } = newAccount()
    await client.setCode({ address, bytecode: await client.getCode({ address: x402UptoPermit2ProxyAddress }) })
    const { permit2Authorization: permit, signature } = seller.payments[0].payload
    await send(address, { abi: x402UptoPermit2ProxyABI }, "settle", [
      permit,
      1n,
      buyer.address,
      permit.witness,
      signature,
    ])
    expect([await seller.takings(), await countedWhenFinal()]).toEqual([1, { spent: 0.9, held: 0 }])
  })

  it("costs it all when there is no chain to ask", async () => {
    const { buy, counted } = await shopper({ rpcUrls: {} })
    await buy("30000")
    expect(await counted()).toEqual({ spent: 0.9, held: 0 })
  })

  it("costs nothing when nothing is taken, but only once it has expired", async () => {
    const { wallet, buy, countedWhenFinal } = await shopper()
    await buy("0")
    await rig.chain.finalize()
    expect(await wallet.reconcile()).toMatchObject({ open: 1 })
    expect(await rig.chain.later(400, countedWhenFinal)).toEqual({ spent: 0, held: 0 })
  })
})
