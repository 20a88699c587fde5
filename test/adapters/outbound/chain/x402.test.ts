import { readdirSync } from "node:fs"
import { resolve } from "node:path"
import { decodePaymentResponseHeader, decodePaymentSignatureHeader } from "@x402/core/http"
import { authorizationTypes } from "@x402/evm"
import { ExactEvmScheme } from "@x402/evm/exact/client"
import { wrapFetchWithPayment, x402Client, x402HTTPClient } from "@x402/fetch"
import { Miniflare } from "miniflare"
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, vi } from "vitest"
import { NETWORK, newAccount, serveFacilitator, startChain, USDC_DOMAIN } from "../../../support/anvil.ts"
import {
  COMPATIBILITY,
  clientFor,
  HOSTS,
  MINIFLARE,
  migrationStatements,
  OFFLINE,
  startNode,
  tempFolder,
} from "../../../support/hosts.ts"
import { mcpOverHttp } from "../../../support/mcp.ts"

const SPEND = { amount: 2, merchant: "openai.com", category: "api_call" }

let chain
beforeAll(async () => {
  chain = await startChain()
}, 180_000)
afterAll(() => chain.stop())

const officialClient = (account) => new x402Client().register(NETWORK, new ExactEvmScheme(account))

/** A seller with no free scores, a payee of its own and a facilitator of its own. */
const openShop = async (start, env = {}) => {
  const payTo = newAccount().address
  const facilitator = await serveFacilitator(chain.facilitator())
  const boot = () => start({ ANON_DAILY_LIMIT: "0", PAY_TO: payTo, FACILITATOR_URL: facilitator.url, ...env })
  const shop = {
    payTo,
    facilitator,
    boot,
    server: await boot(),
    score: (headers, body = SPEND) => shop.server.call("POST", "/v1/score", { body, headers }),
    /** The headers of one new payment, as the official client makes them. */
    sign: async (account) => {
      const client = new x402HTTPClient(officialClient(account))
      const { headers } = await shop.score()
      const challenge = client.getPaymentRequiredResponse((name) => headers.get(name))
      return client.encodePaymentSignatureHeader(await client.createPaymentPayload(challenge))
    },
    /** Sends one payment again for as long as the seller asks for that. */
    insist: async (payment) => {
      for (let tries = 0; tries < 10; tries++) {
        const reply = await shop.score(payment)
        if (reply.status !== 502) return reply
        expectUnsettled(reply)
      }
      throw new Error("the payment never resolved")
    },
    takings: () => chain.balanceOf(payTo),
    close: () => Promise.all([shop.server.stop(), facilitator.stop()]),
  }
  return shop
}

const expectUnsettled = ({ status, headers, body }) => {
  expect({ status, code: body.error?.code }).toEqual({ status: 502, code: "facilitator_error" })
  expect(headers.get("retry-after")).not.toBeNull()
  expect(headers.get("payment-required")).toBeNull()
  expect(body.score).toBeUndefined()
}

const receiptOf = ({ headers }) => decodePaymentResponseHeader(headers.get("payment-response"))
const payloadOf = (payment) => decodePaymentSignatureHeader(payment["PAYMENT-SIGNATURE"]).payload

const expectPaid = async (reply, buyer) => {
  expect(reply.status).toBe(200)
  expect(reply.body.verdict).toBe("approve")
  const receipt = receiptOf(reply)
  expect(receipt).toMatchObject({ success: true, network: NETWORK, payer: buyer.address })
  expect((await chain.client.getTransactionReceipt({ hash: receipt.transaction })).status).toBe("success")
}

const dropUnsettled = (_, response) => response.destroy()

const settleThenDrop = async (settle, response) => {
  await settle()
  return response.destroy()
}

describe.each(HOSTS)("selling a score on $name", ({ start }) => {
  describe.each([
    { name: "with RPC_URL", readsChain: true },
    { name: "without RPC_URL", readsChain: false },
  ])("$name", ({ readsChain }) => {
    let shop
    let buyer
    let before
    const gained = async () => (await shop.takings()) - before
    beforeAll(async () => {
      shop = await openShop(start, readsChain ? { RPC_URL: chain.url } : {})
    })
    afterAll(() => shop.close())
    beforeEach(async () => {
      buyer = await chain.buyer()
      before = await shop.takings()
      shop.facilitator.requests.length = 0
    })

    it("takes exactly 1000 units from the official client over REST", async () => {
      const pay = wrapFetchWithPayment(fetch, officialClient(buyer))
      const response = await pay(`${shop.server.url}/v1/score`, { method: "POST", body: JSON.stringify(SPEND) })
      await expectPaid({ status: response.status, headers: response.headers, body: await response.json() }, buyer)
      expect(await gained()).toBe(1000)
      expect(await chain.balanceOf(buyer.address)).toBe(100_000_000 - 1000)
    })

    it("takes exactly 1000 units from the official client over MCP", async () => {
      const mcp = await mcpOverHttp(shop.server.url, null, {
        fetch: wrapFetchWithPayment(fetch, officialClient(buyer)),
      })
      const score = await mcp.use("score_spend", SPEND)
      await mcp.close()
      expect(score).toMatchObject({ verdict: "approve", detail: { payment: { payer: buyer.address } } })
      expect(await gained()).toBe(1000)
    })

    it("settles twenty simultaneous copies once, and gives each the same score", async () => {
      const payment = await shop.sign(buyer)
      const replies = await Promise.all(Array.from({ length: 20 }, () => shop.insist(payment)))
      expect(replies.map(({ status }) => status)).toEqual(Array(20).fill(200))
      expect(new Set(replies.map(({ body }) => body.detail.check_id))).toEqual(
        new Set([expect.stringMatching(/^chk_/)]),
      )
      expect(new Set(replies.map((reply) => receiptOf(reply).transaction)).size).toBe(1)
      expect(await gained()).toBe(1000)

      const other = await shop.score(payment, { ...SPEND, amount: 5000 })
      expect(other).toMatchObject({ status: 402, body: { error: { code: "payment_replay" } } })
      expect(shop.server.logs()).not.toContain(payloadOf(payment).signature.slice(2))
    })

    it("refuses an empty wallet with the facilitator's reason, and settles nothing", async () => {
      const reply = await shop.score(await shop.sign(newAccount()))
      expect(reply.status).toBe(402)
      expect(reply.body.error).toContain("insufficient_balance")
      expect(shop.facilitator.settles()).toBe(0)
    })

    it("resumes a settle that never arrived", async () => {
      const payment = await shop.sign(buyer)
      shop.facilitator.mishaps.push(dropUnsettled)
      expectUnsettled(await shop.score(payment))
      expect(await gained()).toBe(0)
      await expectPaid(await shop.insist(payment), buyer)
      expect(await gained()).toBe(1000)
    })

    it("gives no score for a transfer that is sent but not yet mined", async () => {
      const payment = await shop.sign(buyer)
      const impatient = chain.facilitator({ confirmationTimeoutMs: 1000 })
      const answers = []
      const settle = async () => {
        const { paymentPayload, paymentRequirements } = JSON.parse(shop.facilitator.requests.at(-1).body)
        answers.push(await impatient.settle(paymentPayload, paymentRequirements))
        return answers.at(-1)
      }
      shop.facilitator.mishaps.push(settle, settle)
      await chain.client.setAutomine(false)
      const pending = await shop.score(payment).finally(async () => {
        await chain.client.setAutomine(true)
        await chain.client.mine({ blocks: 1 })
      })
      expect(answers).toMatchObject([{ errorReason: "settlement_pending" }])
      expectUnsettled(pending)
      await expectPaid(await shop.insist(payment), buyer)
      expect(await gained()).toBe(1000)
    })

    it("never asks for a second signature when the reply to a settle is lost", async () => {
      const payment = await shop.sign(buyer)
      shop.facilitator.mishaps.push(settleThenDrop)
      // Only the chain can tell a nonce that paid us from one spent some other way.
      if (readsChain) await expectPaid(await shop.insist(payment), buyer)
      else for (let tries = 0; tries < 3; tries++) expectUnsettled(await shop.score(payment))
      expect(await gained()).toBe(1000)
    })

    it("gives no score for a nonce that was spent on someone else", async () => {
      const payment = await shop.sign(buyer)
      const message = { ...payloadOf(payment).authorization, to: newAccount().address }
      const typed = {
        domain: USDC_DOMAIN,
        types: authorizationTypes,
        primaryType: "TransferWithAuthorization",
        message,
      }
      const { from, to, value, validAfter, validBefore, nonce } = message
      const signature = await buyer.signTypedData(typed)
      shop.facilitator.mishaps.push(async (settle) => {
        await chain.token("transferWithAuthorization", from, to, value, validAfter, validBefore, nonce, signature)
        return settle()
      })
      expectUnsettled(await shop.score(payment))
      expectUnsettled(await shop.score(payment))
      expect([await gained(), await chain.balanceOf(to)]).toEqual([0, 1000])
    })

    it("invites a new signature only once the chain shows the first expired unused", async () => {
      const payment = await shop.sign(buyer)
      shop.facilitator.mishaps.push(dropUnsettled)
      expectUnsettled(await shop.score(payment))
      await chain.later(120, async () => {
        expectUnsettled(await shop.score(payment))
        await chain.finalize()
        const reply = await shop.score(payment)
        if (readsChain) expect([reply.status, reply.headers.has("payment-required")]).toEqual([402, true])
        else expectUnsettled(reply)
        expect(await gained()).toBe(0)
      })
    })
  })
})

/** A Worker whose D1 files outlive it, as a data folder does. Disposing of Miniflare kills workerd outright. */
const startLastingWorker = async (env, folder) => {
  const isNew = readdirSync(folder).length === 0
  const miniflare = new Miniflare({
    ...MINIFLARE,
    ...COMPATIBILITY,
    handleRuntimeStdio: (...streams) => streams.map((stream) => stream.resume()),
    modules: [{ type: "ESModule", path: resolve("dist/worker/index.js") }],
    d1Databases: ["DB"],
    d1Persist: folder,
    bindings: { ...OFFLINE, ...env },
  })
  const { origin } = await miniflare.ready
  const database = await miniflare.getD1Database("DB")
  if (isNew) await database.batch(migrationStatements().map((statement) => database.prepare(statement)))
  return { ...clientFor(origin), stop: () => miniflare.dispose() }
}

const LASTING_HOSTS = [
  { name: "Node", start: (env, folder) => startNode(env, { folder }) },
  { name: "Worker", start: startLastingWorker },
]

const SLOW_CASES = LASTING_HOSTS.flatMap((host) => [true, false].map((readsChain) => ({ ...host, readsChain })))

// Each of these waits out the seller's 12 seconds, so they wait together.
describe.each(SLOW_CASES)("on $name, reading the chain: $readsChain", { concurrent: true }, (each) => {
  const open = async ({ onTestFinished }) => {
    const folder = tempFolder()
    const shop = await openShop((env) => each.start(env, folder), each.readsChain ? { RPC_URL: chain.url } : {})
    onTestFinished(shop.close)
    const buyer = await chain.buyer()
    return { shop, buyer, payment: await shop.sign(buyer) }
  }

  it("a settle that succeeds but times out moves funds once", { timeout: 120_000 }, async (context) => {
    const { shop, buyer, payment } = await open(context)
    let answer
    const timedOut = new Promise((release) => {
      answer = release
    })
    shop.facilitator.mishaps.push(async (settle) => (await Promise.all([settle(), timedOut]))[0])
    expectUnsettled(await shop.score(payment))
    answer()
    await expectPaid(await shop.insist(payment), buyer)
    expect(await shop.takings()).toBe(1000)
  })

  it("a server killed mid-settle moves funds once", { timeout: 120_000 }, async (context) => {
    const { shop, buyer, payment } = await open(context)
    shop.facilitator.mishaps.push(async (settle) => void (await settle()))
    const cut = shop.score(payment).catch(() => {})
    await vi.waitFor(async () => expect(await shop.takings()).toBe(1000), 60_000)
    await shop.server.stop("SIGKILL")
    await cut
    shop.server = await shop.boot()
    if (each.readsChain) await expectPaid(await shop.insist(payment), buyer)
    else for (let tries = 0; tries < 2; tries++) expectUnsettled(await shop.score(payment))
    expect(shop.facilitator.settles()).toBeGreaterThan(1)
    expect(await shop.takings()).toBe(1000)
  })
})

describe("RPC_URL", () => {
  let shop
  afterEach(() => shop.close())

  it("is never logged, though its failure is", async () => {
    shop = await openShop(startNode, { RPC_URL: "http://127.0.0.1:9/v2/secret-rpc-key" })
    shop.facilitator.mishaps.push(settleThenDrop)
    expectUnsettled(await shop.score(await shop.sign(await chain.buyer())))
    await vi.waitFor(() => expect(shop.server.logs()).toContain("RPC_URL could not be read"), 10_000)
    expect(shop.server.logs()).not.toContain("secret-rpc-key")
  })
})
