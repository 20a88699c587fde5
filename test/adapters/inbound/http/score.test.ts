import { createHmac } from "node:crypto"
import { Validator } from "@cfworker/json-schema"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { COMPATIBILITY, HOSTS, standIn, startNode, startWorker } from "../../../support/hosts.ts"
import { VECTORS } from "../../../support/vectors.ts"

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)))
const tally = (replies) =>
  replies.reduce((counts, { status }) => Object.assign(counts, { [status]: (counts[status] ?? 0) + 1 }), {})
const WALLET = `0x${"Ab".repeat(20)}`

describe.each(HOSTS)("the scoring API on $name", ({ start }) => {
  const fresh = async (env) => {
    const server = await start(env)
    onTestFinished(() => server.stop())
    return { ...server, score: (body, options) => server.call("POST", "/v1/score", { body, ...options }) }
  }

  describe("with PayCheck", () => {
    let payCheck
    let server
    let answer
    beforeAll(async () => {
      payCheck = await standIn((request, response) => answer(request, response))
      server = await start({
        PAYCHECK_URL: `${payCheck.url}/`,
        PAYCHECK_API_KEY: "pc_live_secret",
        ANON_DAILY_LIMIT: "1000",
      })
    })
    afterAll(() => Promise.all([server.stop(), payCheck.stop()]))

    it("gives every reference result", async () => {
      const { components } = (await server.call("GET", "/openapi.json")).body
      const published = new Validator({ $ref: "#/components/schemas/ScoreResponse", components })
      expect(VECTORS).toHaveLength(121)
      for (const vector of VECTORS) {
        payCheck.requests.length = 0
        answer = () => ({ verdict: vector.paycheck })
        const { status, body } = await server.call("POST", "/v1/score", { body: vector.request })
        const label = JSON.stringify(vector.request)
        if (vector.error) expect([status, body.error.code], label).toEqual([400, vector.error])
        else {
          expect({ ...body.detail, score: body.score, verdict: body.verdict }, label).toMatchObject(vector.expect)
          expect(published.validate(body).errors).toEqual([])
        }
        expect(
          payCheck.requests.map((request) => JSON.parse(request.body).target),
          label,
        ).toEqual(vector.paycheck_target ? [vector.paycheck_target] : [])
      }
    })

    it.each([
      ["timeout", () => undefined],
      ["http_status:402", (_, response) => response.writeHead(402).end("{}")],
      ["http_status:302", (_, response) => response.writeHead(302, { location: "/elsewhere" }).end()],
      ["parse", (_, response) => response.end("<html>")],
      ["parse", () => ({ verdict: "fine" })],
      ["network", (request) => void request.socket.destroy()],
    ])("still scores when the lookup fails with %s", async (cause, fail) => {
      answer = fail
      const agent = await server.agent()
      const { body } = await agent.post("/v1/score", { amount: 4, category: "api_call", merchant: "example.com" })
      expect(body).toMatchObject({ score: 53, detail: { paycheck_verdict: null, paycheck_error: cause } })
      expect(payCheck.requests.at(-1)).toMatchObject({
        url: "/v1/check",
        headers: { authorization: "Bearer pc_live_secret", "x-api-key": "pc_live_secret" },
      })
      expect(server.logs()).not.toContain("pc_live_secret")
    })
  })

  it("gives exactly 100 of 300 simultaneous anonymous scores, and offers nothing payable with no PAY_TO", async () => {
    const { score, call, url } = await fresh()
    const replies = await times(300, () => score({ amount: 1 }))
    expect(tally(replies)).toEqual({ 200: 100, 402: 200 })
    const refused = replies.find(({ status }) => status === 402)
    expect(refused.body).toMatchObject({
      error: { code: "payment_not_configured" },
      quota: { used_today: 100, remaining_today: 0 },
      waitlist_url: `${url}/pro`,
    })
    expect([refused.headers.get("payment-required"), refused.headers.get("x-spendgate-quota-remaining")]).toEqual([
      null,
      "0",
    ])
    expect((await call("GET", "/v1/quota?src=hn")).body).toMatchObject({
      subject: "anonymous",
      key_id: null,
      daily_limit: 100,
      price_usd: "0.001",
      asset: "USDC",
      paid_configured: false,
    })
  })

  it("mints exactly the day's cap of free keys, each with its own quota and no reach into the organisation", async () => {
    const { score, call, agent } = await fresh({ KEY_DAILY_LIMIT: "2.9", ANON_DAILY_LIMIT: "0", KEYS_PER_DAY: "-1" })
    expect((await call("POST", "/v1/keys", { body: { label: null } })).body.error.code).toBe("invalid_label")
    const replies = await times(30, () =>
      call("POST", "/v1/keys", { body: { label: " my\u0007 key " }, key: "ignored" }),
    )
    expect(tally(replies)).toEqual({ 201: 20, 429: 10 })
    const minted = replies.find(({ status }) => status === 201).body
    expect(minted).toMatchObject({
      api_key: expect.stringMatching(/^sg_live_[0-9a-f]{64}$/),
      key_prefix: minted.api_key.slice(0, 16),
      label: "my key",
      daily_limit: 2,
    })
    expect(tally(await times(3, () => score({ amount: 1 }, { key: minted.api_key })))).toEqual({ 200: 2, 402: 1 })
    expect((await call("POST", "/v1/spends", { key: minted.api_key, body: { amount: 1 } })).status).toBe(403)
    const { key } = await agent()
    expect(tally(await times(5, () => score({ amount: 1 }, { key })))).toEqual({ 200: 5 })
  })

  it("puts 400 before 401, charges for neither, and never falls back from a bad key", async () => {
    const { score, call } = await fresh()
    expect((await score({}, { key: "bad" })).body.error.code).toBe("invalid_amount")
    expect((await score({ amount: 1 }, { key: "bad" })).body.error.code).toBe("invalid_api_key")
    expect((await score("{")).body.error.code).toBe("invalid_json")
    expect(await score({ amount: 1, padding: "x".repeat(16_384) })).toMatchObject({
      status: 400,
      body: { error: { code: "invalid_json" } },
    })
    expect((await call("GET", "/v1/quota")).body.used_today).toBe(0)
    const { body, headers } = await score('\uFEFF{"amount": " 1 ", "api_key": "bad"}\r\n', {
      headers: { authorization: "Basic x", "x-api-key": "bad" },
    })
    expect([body.quota.used_today, headers.get("cache-control"), headers.get("x-spendgate-quota-reset")]).toEqual([
      1,
      "no-store",
      body.quota.resets_at,
    ])
  })

  it("meters bundle clients apart, and signs the payment source", async () => {
    const { score, call } = await fresh({ BUNDLE_PROXY_SECRET: "bundle" })
    const quota = async (secret, client) =>
      (await call("GET", "/v1/quota", { headers: { "x-tw-bundle-secret": secret, "x-tw-bundle-client": client } })).body
    const { body } = await score(
      { amount: 0.1, from_wallet: WALLET },
      { headers: { "x-tw-bundle-secret": "bundle", "x-tw-bundle-client": "AB".repeat(8) } },
    )
    expect(await quota("bundle", "ab".repeat(8))).toMatchObject({ tier: "bundle", daily_limit: 1000, used_today: 1 })
    expect(await quota("bundle", `anon:${"ab".repeat(8)}`)).toMatchObject({
      tier: "bundle",
      daily_limit: 100,
      used_today: 0,
    })
    expect([(await quota("wrong", "ab".repeat(8))).tier, (await quota("bundle", "abc")).tier]).toEqual([
      "anonymous",
      "anonymous",
    ])
    const signed = [
      "spendgate-payment-source-v1",
      WALLET.toLowerCase(),
      "",
      body.checked_at,
      "wallet_unverified",
      "ask_human",
    ].join("\n")
    expect(body.payment_source.signature).toBe(createHmac("sha256", "bundle").update(signed).digest("hex"))
  })

  it("stores a key's wallet list", async () => {
    const { score, call } = await fresh()
    const { api_key } = (await call("POST", "/v1/keys")).body
    const set = async (body) => (await call("POST", "/v1/wallet-allowlist", { body })).body
    const attempts = [
      {},
      { allowed_wallets: ["0x70997970C51812dc3A010C7d01b50e0d17dc79C8"] },
      { allowed_wallets: [], api_key: "bad" },
      { allowed_wallets: [] },
    ]
    expect((await Promise.all(attempts.map(set))).map(({ error }) => error.code)).toEqual([
      "invalid_wallets",
      "dev_wallet",
      "invalid_api_key",
      "api_key_required",
    ])
    expect((await set({ allowed_wallets: [WALLET, WALLET.toLowerCase()], api_key })).allowed_wallets).toEqual([
      WALLET.toLowerCase(),
    ])
    expect((await score({ amount: 0.1, from_wallet: WALLET }, { key: api_key })).body).toMatchObject({
      verdict: "approve",
      payment_source: { allowlisted: true, reason: null },
    })
  })

  it("keeps a waitlist, from JSON and forms", async () => {
    const { call, url } = await fresh()
    const join = async (body, headers) => (await call("POST", "/v1/waitlist", { body, headers })).status
    const asForm = { "content-type": "application/x-www-form-urlencoded" }
    const multipart = new FormData()
    multipart.set("email", "c@example.com")
    expect([
      await join({ email: " A@Example.com " }),
      await join("email=a%40example.com&hp_field=", asForm),
      await join('{"email":"b+x@example.com"}', asForm),
      (await fetch(`${url}/v1/waitlist`, { method: "POST", body: multipart })).status,
      await join({ email: "bot@example.com", hp_field: "x" }),
      await join({ email: "a..b@example.com" }),
      await join({ email: "d@example.com", source: 1 }),
    ]).toEqual([201, 200, 201, 201, 200, 400, 400])
    expect(
      tally(await times(10, (n) => call("POST", "/v1/waitlist", { body: { email: `n${n}@example.com` } }))),
    ).toEqual({ 201: 7, 429: 3 })
    expect([await join({ email: "a@example.com" }), (await call("GET", "/v1/waitlist/count")).body]).toEqual([
      429,
      { count: 10 },
    ])
  })

  it("describes itself with its live settings", async () => {
    const { call, url } = await fresh({
      PAY_TO: WALLET,
      PRICE_ATOMIC: "abc",
      MICRO_THRESHOLD_USD: "0.5",
      ANON_DAILY_LIMIT: "7",
    })
    const get = async (path) => (await call("GET", path)).body
    expect(await get("/health")).toEqual({ ok: true, service: "spendgate", db: "ok", paid_configured: true })
    expect(await get("/v1/policy")).toMatchObject({
      micro_threshold_usd: 0.5,
      price_atomic: "1000",
      categories: { gift_card: "high" },
      wallet_guard: { max_allowlist: 32 },
    })
    expect(await get("/llms.txt")).toContain("7 scores a day")
    expect(await get("/llms-full.txt")).toContain(await get("/llms.txt"))
    expect((await get("/.well-known/x402")).resources).toMatchObject([
      { resource: `${url}/v1/score`, accepts: [{ amount: "1000", payTo: WALLET }] },
    ])
    expect(await get("/.well-known/mcp.json")).toEqual(await get("/.well-known/mcp"))
    const document = await get("/openapi.json")
    const ids = Object.values(document.paths).flatMap((path) =>
      Object.values(path).map(({ operationId }) => operationId),
    )
    expect(ids).toEqual(
      expect.arrayContaining([
        "health",
        "getPolicy",
        "scoreSpend",
        "getQuota",
        "createKey",
        "joinWaitlist",
        "waitlistCount",
        "setWalletAllowlist",
        "authorizeSpend",
      ]),
    )
    expect(new Set(ids).size).toBe(ids.length)
    expect(document).toMatchObject({
      openapi: "3.1.0",
      servers: [{ url }],
      components: { schemas: { ScoreRequest: { required: ["amount"] } } },
    })
    for (const [, name] of JSON.stringify(document).matchAll(/"#\/components\/schemas\/(\w+)"/g))
      expect(document.components.schemas).toHaveProperty(name)
  })

  it("sends CORS headers on every route but the owner's, and 404 for a wrong method", async () => {
    const { call } = await fresh()
    const preflight = await call("OPTIONS", "/v1/score")
    expect([preflight.status, preflight.headers.get("access-control-allow-origin")]).toEqual([204, "*"])
    expect(preflight.headers.get("access-control-allow-headers")).toContain("PAYMENT-SIGNATURE")
    for (const [method, path] of [
      ["OPTIONS", "/v1/admin/keys"],
      ["GET", "/v1/admin/keys"],
      ["GET", "//v1//admin/keys/"],
      ["GET", "/v1/%61dmin/keys"],
    ]) {
      expect((await call(method, path)).headers.get("access-control-allow-origin")).toBeNull()
    }
    expect((await call("GET", "/v1/spends")).body.error.code).toBe("not_found")
    expect((await call("POST", "/chat/completions")).body.error.message).toContain("Add /v1")
    expect((await call("POST", "/v1/v1/messages")).body.error.message).toContain("Take /v1 off")
    expect(await call("PUT", "/v1/score")).toMatchObject({ status: 404, body: { error: { code: "not_found" } } })
  })
})

it("the Worker asks PayCheck over its service binding, when it has one", async () => {
  const script = `export default { async fetch(request) {
    const known = request.headers.get("x-tw-bundle-client") === "7370656e6467617465" && (await request.json()).target === "example.com"
    return Response.json({ verdict: known ? "block" : "unknown" })
  } }`
  const workers = [{ name: "paycheck", modules: true, script, ...COMPATIBILITY }]
  const server = await startWorker(
    { PAYCHECK_URL: "http://127.0.0.1:9", BUNDLE_PROXY_SECRET: "s" },
    { worker: { serviceBindings: { PAYCHECK: "paycheck" } }, workers },
  )
  onTestFinished(() => server.stop())
  const agent = await server.agent()
  expect((await agent.post("/v1/score", { amount: 0.1, merchant: "example.com" })).body).toMatchObject({
    verdict: "block",
    detail: { paycheck_verdict: "block" },
  })
  expect((await agent.spend(0.1, { merchant: "example.com" })).reason_codes).toEqual(["merchant_blocked"])
})

it.each([
  [{}, [200, 402, 402]],
  [{ TRUSTED_PROXIES: "10.0.0.0/8, 127.0.0.1" }, [200, 402, 200]],
])("Node, with %j, believes forwarding headers only as far as its proxies wrote them", async (env, statuses) => {
  const server = await startNode({ ANON_DAILY_LIMIT: "1", ...env })
  onTestFinished(() => server.stop())
  const from = async (hops) =>
    (
      await server.call("POST", "/v1/score", {
        body: { amount: 1 },
        headers: { "x-forwarded-for": hops, "cf-connecting-ip": hops },
      })
    ).status
  expect([await from("192.0.2.1"), await from("198.51.100.7, 192.0.2.1, 10.1.1.1"), await from("192.0.2.2")]).toEqual(
    statuses,
  )
})
