import { randomBytes } from "node:crypto"
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest"
import { HOSTS, standIn } from "../../../support/hosts.ts"
import { MCP_CLIENTS, mcpOverHttp } from "../../../support/mcp.ts"

const PAY_TO = `0x${"Cd".repeat(20)}`
const PAYER = `0x${"Ef".repeat(20)}`
const FACILITATOR_API_KEY = "facilitator-key-0123"
const decode = (header) => JSON.parse(Buffer.from(header, "base64").toString())

/** The statuses and bodies of the seller, against a scripted facilitator. Real payments are tested on a chain. */
describe.each(HOSTS)("x402 overage on $name", ({ start }) => {
  let facilitator
  let server
  let script
  let requirement
  beforeAll(async () => {
    facilitator = await standIn((request, response) => script[request.url.slice(1)](request, response))
    server = await start({
      PAY_TO,
      FACILITATOR_URL: facilitator.url,
      FACILITATOR_API_KEY,
      ANON_DAILY_LIMIT: "0",
      KEY_DAILY_LIMIT: "0",
    })
    requirement = (await server.call("GET", "/.well-known/x402")).body.resources[0].accepts[0]
  })
  beforeEach(() => {
    facilitator.requests.length = 0
    script = {
      verify: () => ({ isValid: true }),
      settle: () => ({ success: true, transaction: "0x1", network: "eip155:8453" }),
    }
  })
  afterAll(() => Promise.all([server.stop(), facilitator.stop()]))

  const sign = (authorization, rest) => ({
    x402Version: 2,
    accepted: requirement,
    payload: {
      signature: "0xabc123",
      authorization: {
        from: PAYER,
        to: PAY_TO,
        value: "1000",
        validAfter: "0",
        validBefore: "9",
        nonce: `0x${randomBytes(32).toString("hex")}`,
        ...authorization,
      },
    },
    ...rest,
  })
  const pay = (payment, body = { amount: 0.2 }, options = {}, to = server) =>
    to.call("POST", "/v1/score", {
      body,
      headers: { "payment-signature": Buffer.from(JSON.stringify(payment)).toString("base64") },
      ...options,
    })
  const paths = () => facilitator.requests.map(({ url }) => url)

  it("challenges in a header that the body mirrors, over REST and MCP", async () => {
    const { status, headers, body } = await server.call("POST", "/v1/score", {
      body: { amount: 1 },
      headers: { "x-payment": "not base64!" },
    })
    const challenge = decode(headers.get("payment-required"))
    expect(challenge).toMatchObject({
      x402Version: 2,
      resource: { url: `${server.url}/v1/score` },
      accepts: [{ scheme: "exact", amount: "1000", payTo: PAY_TO, extra: { name: "USD Coin" } }],
    })
    expect([status, body]).toEqual([
      402,
      { ...challenge, quota: expect.any(Object), waitlist_url: `${server.url}/pro` },
    ])
    const viaMcp = await server.call("POST", "/mcp", {
      body: { jsonrpc: "2.0", id: 7, method: "tools/call", params: { name: "score_spend", arguments: { amount: 1 } } },
    })
    expect(viaMcp).toMatchObject({ status: 402, body: { id: 7, error: { code: -32002, data: challenge } } })
    expect(decode(viaMcp.headers.get("payment-required"))).toEqual(challenge)
  })

  it.each(MCP_CLIENTS)("demands and takes payment in-band from a client of MCP $version", async (kind) => {
    const inBand = await mcpOverHttp(server.url, null, { kind, path: "/mcp?x402=inband" })
    const plain = await mcpOverHttp(server.url, null, { kind })
    onTestFinished(() => Promise.all([inBand.close(), plain.close()]))
    const score = ({ call }, payment, amount = 1) =>
      call({ name: "score_spend", arguments: { amount }, _meta: { "x402/payment": payment } })

    const demand = await score(inBand)
    expect(demand).toMatchObject({ isError: true, structuredContent: { x402Version: 2, accepts: [requirement] } })
    expect(JSON.parse(demand.content[0].text)).toEqual(demand.structuredContent)
    expect((await score(inBand, sign({ value: "1" }))).structuredContent.error).toContain("authorization.value")
    await expect(score(plain)).rejects.toThrow("-32002")

    const payment = sign()
    const receipt = { success: true, transaction: "0x1", network: "eip155:8453", payer: PAYER }
    const paid = await score(plain, payment)
    expect([paid.isError, paid._meta["x402/payment-response"]]).toEqual([false, receipt])
    // Both forms are one ledger of payments.
    const { check_id } = paid.structuredContent.detail
    expect((await score(inBand, payment)).structuredContent.detail.check_id).toBe(check_id)
    expect((await pay(payment, { amount: 1 })).body.detail.check_id).toBe(check_id)
    const other = await score(inBand, payment, 2)
    expect([other.isError, JSON.parse(other.content[0].text).error.code]).toEqual([true, "payment_replay"])
    expect(paths()).toEqual(["/verify", "/settle"])

    script.settle = () => null
    const unknown = await score(inBand, sign()).catch((error) => error)
    expect([unknown.message.includes("do not sign another"), unknown.message.includes("accepts")]).toEqual([
      true,
      false,
    ])
  })

  it("settles once, and replays only for the same payment, spend and caller", async () => {
    const payment = sign()
    const first = await pay(payment, undefined, {
      headers: { "x-payment": JSON.stringify(payment), "idempotency-key": "mine" },
    })
    expect(first.body.detail.payment).toEqual({
      payer: PAYER,
      transaction: "0x1",
      network: "eip155:8453",
      replayed: false,
    })
    expect(decode(first.headers.get("payment-response"))).toMatchObject({ success: true, transaction: "0x1" })
    expect(JSON.parse(facilitator.requests[1].body)).toEqual({
      x402Version: 2,
      paymentPayload: payment,
      paymentRequirements: requirement,
    })
    expect(facilitator.requests[1].headers["idempotency-key"]).toMatch(/^[0-9a-f]{64}$/)

    const { nonce } = payment.payload.authorization
    const again = await pay(sign({ nonce: `0x${nonce.slice(2).toUpperCase()}` }), { amount: "0.20" })
    expect(again.body).toEqual({
      ...first.body,
      detail: { ...first.body.detail, payment: { ...first.body.detail.payment, replayed: true } },
    })

    const { api_key: key } = (await server.call("POST", "/v1/keys")).body
    const abuses = [
      pay(payment, { amount: 5000 }),
      pay({ payload: { authorization: { nonce } } }),
      pay(sign({ nonce, validBefore: "8" })),
      pay({ ...payment, extensions: { "payment-identifier": { info: { id: "another-buyer-0001" } } } }),
      pay(payment, undefined, { key }),
    ]
    for (const { status, body, headers } of await Promise.all(abuses)) {
      expect([status, body.error.code, headers.get("payment-required")]).toEqual([402, "payment_replay", null])
    }
    expect(paths()).toEqual(["/verify", "/settle"])
    expect(server.logs()).not.toContain("abc123")
  })

  it("refuses a payment on other terms without asking the facilitator", async () => {
    const wrong = [
      sign({}, { x402Version: "2" }),
      sign({}, { accepted: { ...requirement, asset: 5 } }),
      sign({}, { accepted: { ...requirement, amount: "1" } }),
      sign({ value: "1001" }),
      sign({ to: PAYER }),
      sign({ nonce: 7 }),
      sign({}, { payload: null }),
    ]
    for (const payment of wrong) {
      const { status, body } = await pay(payment)
      expect([status, typeof body.error, body.waitlist_url]).toEqual([402, "string", undefined])
    }
    expect(paths()).toEqual([])
  })

  it.each([
    ["verify", { isValid: false, invalidReason: "insufficient_funds" }],
    ["settle", { success: false, errorReason: "insufficient_funds", transaction: "" }],
  ])("withholds the score when %s refuses, and lets the payment be tried again", async (stage, refusal) => {
    const [payment, accept] = [sign(), script[stage]]
    script[stage] = (_, response) => response.writeHead(400).end(JSON.stringify(refusal))
    const { status, body } = await pay(payment)
    expect([status, body.error, body.score]).toEqual([402, expect.stringContaining("insufficient_funds"), undefined])
    script[stage] = accept
    expect((await pay(payment)).body.detail.payment.replayed).toBe(false)
  })

  it("answers 502 with a challenge when verifying fails", async () => {
    script.verify = () => null
    const { status, body, headers } = await pay(sign())
    expect([status, body, headers.has("payment-required")]).toEqual([
      502,
      { error: expect.objectContaining({ code: "facilitator_error" }) },
      true,
    ])
  })

  it.each([
    [401, "HTTP 401; check FACILITATOR_API_KEY"],
    [403, "HTTP 403; check FACILITATOR_API_KEY"],
    [404, "HTTP 404; check FACILITATOR_URL"],
    [307, "HTTP 307; check FACILITATOR_URL"],
    [429, "HTTP 429"],
  ])("takes the facilitator's %i as the operator's trouble, not the buyer's", async (code, logged) => {
    const trouble = ({ headers }, response) =>
      response
        .writeHead(code, { location: "/elsewhere" })
        .end(JSON.stringify({ isValid: false, success: false, error: headers.authorization }))
    for (const stage of ["settle", "verify"]) {
      script[stage] = trouble
      const { status, body, headers } = await pay(sign())
      expect([status, body.error.code]).toEqual([502, "facilitator_error"])
      expect(headers.has("payment-required")).toBe(stage === "verify")
      await expect.poll(server.logs).toContain(`no verdict on /${stage} (${logged})`)
    }
    expect(facilitator.requests.map(({ url, headers }) => [url, headers.authorization])).toEqual(
      ["/verify", "/settle", "/verify"].map((url) => [url, `Bearer ${FACILITATOR_API_KEY}`]),
    )
    expect(server.logs()).not.toContain(FACILITATOR_API_KEY)
  })

  it("does not take a settlement with no verdict for a refusal", async () => {
    script.settle = () => ({ status: "queued" })
    const { status, headers } = await pay(sign())
    expect([status, headers.has("payment-required")]).toEqual([502, false])
  })

  it("never invites a second signature while a settlement is unknown, and resumes without verifying", async () => {
    const [payment, succeed] = [sign(), script.settle]
    const unclear = [
      (_, response) => response.writeHead(500).end("{}"),
      () => ({ success: false, errorReason: "invalid_exact_evm_nonce_already_used" }),
      () => ({ success: false, errorReason: "insufficient_funds" }),
    ]
    for (script.settle of unclear) {
      const { status, headers } = await pay(payment)
      expect([status, headers.has("payment-required"), headers.has("retry-after")]).toEqual([502, false, true])
    }
    script.settle = succeed
    expect((await pay(payment)).status).toBe(200)
    expect(paths()).toEqual(["/verify", ...Array(4).fill("/settle")])
  })

  it("withholds the score while a settlement is pending, and gives it for the same payment", async () => {
    const [payment, succeed] = [sign(), script.settle]
    script.settle = () => ({ success: false, errorReason: "settlement_pending", transaction: "0x2" })
    const { status, headers, body } = await pay(payment)
    expect([status, body.error.code, body.score]).toEqual([502, "facilitator_error", undefined])
    expect([headers.has("payment-required"), headers.has("retry-after")]).toEqual([false, true])
    script.settle = succeed
    expect((await pay(payment)).body.detail.payment).toMatchObject({ transaction: "0x1", replayed: false })
  })

  it("charges nothing while free scores remain", async () => {
    const generous = await start({ PAY_TO, FACILITATOR_URL: facilitator.url })
    onTestFinished(() => generous.stop())
    expect((await pay(sign(), undefined, {}, generous)).body).toMatchObject({ quota: { used_today: 1, paid_today: 0 } })
    expect(paths()).toEqual([])
  })
})
