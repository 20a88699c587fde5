import * as Either from "effect/Either"
import { describe, expect, it } from "vitest"
import { classifyMerchant } from "../../core/scoring/merchant.ts"
import { parseScoreRequest } from "../../core/scoring/request.ts"
import { scoreSpend } from "../../core/scoring/score.ts"
import { priceUsd } from "../../core/x402/payment.ts"
import { formatMicros, toMicros } from "../../ports/model/money.ts"

const score = (body, context) => scoreSpend(Either.getOrThrow(parseScoreRequest(body)), context)
const refusal = (body) => Either.getOrThrow(Either.flip(parseScoreRequest(body)))
const at = (merchant, extra) => ({ amount: 4, category: "api_call", merchant, ...extra })

describe("what a caller cannot talk its way round", () => {
  it.each(["status check", "gift card", "anything"])("a purpose of %j is no category", (purpose) => {
    expect(score({ amount: 5, merchant: "openai", purpose })).toMatchObject({
      score: 63,
      verdict: "ask_human",
      category: "unspecified",
    })
  })

  it.each(["constructor", "__proto__"])("%s is an unknown category", (category) => {
    expect(score({ amount: 0.5, merchant: "openai", category })).toMatchObject({
      band: "unknown",
      rawScore: 78,
      score: 80,
    })
  })

  it.each(["https://x.up.railway.app", "x.s3.amazonaws.com", "x.eastus.cloudapp.azure.com"])(
    "the rentable host %s is unknown, even if PayCheck trusts it",
    (merchant) => {
      expect(score(at(merchant), { merchantVerdict: "trusted" })).toMatchObject({
        score: 53,
        verdict: "ask_human",
        merchantStatus: "unknown",
      })
      expect(classifyMerchant(merchant).target).toBe(merchant)
    },
  )

  it("a long user name does not hide the host", () => {
    const merchant = `https://${"a".repeat(481)}.openai.com@pay.example.com/x`
    expect(score(at(merchant)).score).toBe(53)
    expect(classifyMerchant(merchant)).toMatchObject({ id: "pay.example.com", target: merchant })
    expect(refusal(at("a".repeat(2049)))).toMatchObject({
      code: "invalid_body",
      message: "merchant: must be text of at most 2048 characters",
    })
  })

  it.each([
    ["203.0.113.10", 41, "https://203.0.113.10"],
    ["ftp://pay.example.com", 41, "ftp://pay.example.com"],
    ["pay.example.com/x", 53, "https://pay.example.com/x"],
    ["https://localhost./", 41, "https://localhost./"],
    ["https://a.localhost", 41, "https://a.localhost"],
    ["printer.local", 41, "printer.local"],
    ["[2001:db8::1]:8080/x", 41, "https://[2001:db8::1]:8080/x"],
  ])("%s scores %i and is looked up", (merchant, expected, target) => {
    expect(score(at(merchant)).score).toBe(expected)
    expect(classifyMerchant(merchant).target).toBe(target)
  })

  it.each([" ", "0x10", "Infinity", "1e999", "1,5"])("an amount or a budget of %j is refused", (text) => {
    expect(refusal({ amount: text }).code).toBe("invalid_amount")
    expect(refusal({ amount: 1, daily_remaining: text }).code).toBe("invalid_budget")
  })

  it("an empty field does not hide its alias", () => {
    expect(score(at(null, { endpoint: "openai.com" }))).toMatchObject({ score: 71, merchantStatus: "known" })
    expect(score(at("openai", { daily_budget_remaining: "", daily_remaining: 1 }))).toMatchObject({
      score: 24,
      verdict: "block",
    })
  })

  it("text that only ends like a domain is not beneath it", () => {
    expect(classifyMerchant("evil shop.openai.com").coveredBy).toEqual(["evil shop.openai.com"])
    expect(classifyMerchant("https://evilopenai.com").coveredBy).not.toContain("openai.com")
    expect(classifyMerchant("HTTPS://API.OpenAI.com./v1").coveredBy).toEqual(["api.openai.com", "openai.com", "com"])
  })
})

it("keeps passwords, fragments and queries from PayCheck, but not wallets", () => {
  const wallet = `0x${"ab".repeat(20)}`
  expect(classifyMerchant("https://u:secret@pay.example.com/?token=abc#x").target).toBe("https://u:x@pay.example.com/")
  expect(classifyMerchant("https://u:se@cret@pay.example.com:8443/a").target).toBe("https://u:x@pay.example.com:8443/a")
  expect(classifyMerchant(`https://pay.example.com/p?token=abc&to=${wallet}`).target).toBe(
    `https://pay.example.com/p?${wallet}`,
  )
})

it("shows enough decimals to be true", () => {
  expect(score({ amount: 0.999 }).reasons[0]).toBe("$0.999 is below the micro threshold of $1.00.")
  expect(score({ amount: 0.001 }).reasons[0]).toContain("$0.001 ")
  expect([400, 1, 2_500_000, 0].map(formatMicros)).toEqual(["$0.0004", "$0.000001", "$2.50", "$0.00"])
  expect(["1000", "1000000", "0", "12500000", "10000000"].map((priceAtomic) => priceUsd({ priceAtomic }))).toEqual([
    "0.001",
    "1",
    "0",
    "12.5",
    "10",
  ])
})

it.each([
  [0.07, 70_000, 70_000],
  ["0.07", 70_000, 70_000],
  [0.1 + 0.2, 300_001, 300_000],
  ["1.0000000000000000001", 1_000_001, 1_000_000],
  [" +.5 ", 500_000, 500_000],
  ["5.", 5_000_000, 5_000_000],
  ["1e2", 100_000_000, 100_000_000],
  [1e-7, 1, 0],
  ["1e-999999999", 1, 0],
  ["0e999999999", 0, 0],
])("reads %j as %i microdollars to spend and %i to allow", (usd, up, down) => {
  expect([toMicros(usd, "ceil"), toMicros(usd, "floor")]).toEqual([up, down])
})

describe("the wallet guard", () => {
  const [a, b] = ["a", "b"].map((digit) => `0x${digit.repeat(40)}`)
  const dev = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266"

  it.each([
    [{ from_wallet: a, allowed_wallets: [a] }, null, "approve", 80, null, true],
    [{ from_wallet: a }, null, "ask_human", 69, "wallet_unverified", null],
    [{ from_wallet: a, allowed_wallets: [] }, null, "block", 24, "unauthorized_wallet", false],
    [{ from_wallet: dev, allowed_wallets: [dev] }, null, "block", 24, "dev_wallet", true],
    [{ from_wallet: b, allowed_wallets: [b] }, [a], "block", 24, "unauthorized_wallet", false],
    [{ from_wallet: a }, [a], "approve", 80, null, true],
  ])("%j with stored list %j", (body, storedWallets, verdict, expected, reason, allowlisted) => {
    const result = score({ amount: 0.5, ...body }, { storedWallets })
    expect(result).toMatchObject({
      verdict,
      score: expected,
      microApproved: reason === null,
      wallet: { reason, allowlisted },
    })
    expect(result.reasons[0] === reason).toBe(reason !== null)
  })
})
