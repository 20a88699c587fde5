import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { HOSTS, startNode } from "../support/hosts.ts"

const SCORE = { amount: 1, merchant: "openai.com" }
const BUNDLE = { "x-tw-bundle-secret": "bundle-secret", "x-tw-bundle-client": "0123456789abcdef" }
const INTERNAL = { SPENDGATE_PUBLIC: "Off", BUNDLE_PROXY_SECRET: "bundle-secret", PAY_TO: `0x${"1".repeat(40)}` }

describe.each(HOSTS)("$name with SPENDGATE_PUBLIC=off", ({ start }) => {
  let server
  beforeAll(async () => {
    server = await start(INTERNAL)
  })
  afterAll(() => server.stop())

  const statusesOf = (requests, options) =>
    Promise.all(requests.map(async (request) => (await server.call(...request.split(" "), options)).status))
  const mcp = (method, params, key) =>
    server.call("POST", "/mcp", { key, body: { jsonrpc: "2.0", id: 1, method, params } })

  it("has no site, free keys or waitlist, and keeps the dashboard", async () => {
    const gone = [
      "/pricing",
      "/pro.html",
      "/terms/",
      "/privacy",
      "/404",
      "/a.js",
      "/v1/waitlist/count",
      "/.well-known/x402",
    ]
    for (const path of gone) expect((await server.call("GET", path)).body.error.code, path).toBe("not_found")
    expect(await statusesOf(["POST /v1/keys", "POST /v1/waitlist"], { body: { email: "a@b.co" } })).toEqual([404, 404])
    expect(await statusesOf(["GET /app/", "GET /app.js", "GET /app.css", "GET /compare.js"])).toEqual(
      Array(4).fill(200),
    )
    expect((await fetch(server.url)).url).toBe(`${server.url}/app/`)
  })

  it("scores only for a key, on REST and MCP", async () => {
    const { key } = await server.agent()
    const score = async (options) => (await server.call("POST", "/v1/score", { body: SCORE, ...options })).status
    expect([await score(), await score({ headers: BUNDLE }), await score({ key })]).toEqual([401, 401, 200])
    expect(await statusesOf(["GET /v1/quota"])).toEqual([401])
    const refusal = /not open to the public/
    expect(JSON.stringify((await mcp("tools/call", { name: "score_spend", arguments: SCORE })).body)).toMatch(refusal)
    expect(JSON.stringify((await mcp("tools/list")).body)).toMatch(refusal)
    expect(JSON.stringify((await mcp("tools/call", { name: "get_api_key" })).body)).not.toContain("sg_live_")
    const names = (await mcp("tools/list", {}, key)).body.result.tools.map(({ name }) => name)
    expect(["score_spend", "authorize_spend", "get_api_key"].map((name) => names.includes(name))).toEqual([
      true,
      true,
      false,
    ])
  })

  it("advertises none of it", async () => {
    for (const path of ["/openapi.json", "/llms.txt", "/llms-full.txt", "/.well-known/mcp"]) {
      const text = JSON.stringify((await server.call("GET", path)).body)
      expect(
        text.match(/get_api_key|[^n]\/v1\/keys|\/v1\/waitlist|PAYMENT-SIGNATURE|scores a day with/g),
        path,
      ).toBeNull()
    }
    const { body } = await server.call("GET", "/v1/policy")
    expect(body).toMatchObject({ anonymous_daily_limit: 0, keys_per_day: 0, paid_configured: false })
  })
})

it("a free key from before stops working", async () => {
  const open = await startNode()
  const key = (await open.call("POST", "/v1/keys")).body.api_key
  await open.stop()
  const closed = await startNode(INTERNAL, { folder: open.folder })
  const replies = [
    await closed.call("POST", "/v1/score", { key, body: SCORE }),
    await closed.call("POST", "/v1/wallet-allowlist", { key, body: { allowed_wallets: [] } }),
  ]
  await closed.stop()
  expect(replies.map(({ status }) => status)).toEqual([401, 401])
})
