import * as Either from "effect/Either"
import fc from "fast-check"
import { expect, it } from "vitest"
import { periodAt } from "../../core/budgets/period.ts"
import { parseScoreRequest } from "../../core/scoring/request.ts"
import { scoreSpend } from "../../core/scoring/score.ts"
import { dollars, seeded, spendBody } from "../support/arbitraries.ts"

const verdicts = fc.constantFrom(null, "trusted", "unknown", "suspicious", "block")
const score = (body, merchantVerdict) => scoreSpend(Either.getOrThrow(parseScoreRequest(body)), { merchantVerdict })
const holds = (...property) => fc.assert(fc.property(...property), seeded(1000))

it("a score is an integer from 0 to 100, and the same for the same input", () =>
  holds(spendBody, fc.string(), fc.string(), verdicts, (body, merchant, category, verdict) => {
    for (const input of [body, { ...body, merchant, category }]) {
      const result = score(input, verdict)
      expect(Number.isInteger(result.score) && result.score >= 0 && result.score <= 100).toBe(true)
      expect(score(structuredClone(input), verdict)).toEqual(result)
    }
  }))

it("purpose and agent_id never change it", () =>
  holds(
    spendBody,
    fc.oneof(fc.string(), fc.constantFrom("status check", "gift_card")),
    fc.string(),
    verdicts,
    (body, purpose, agent_id, verdict) => {
      const { reasons: _, ...plain } = score(body, verdict)
      expect(score({ ...body, purpose, agent_id }, verdict)).toMatchObject(plain)
    },
  ))

it("a larger amount never scores higher", () =>
  holds(spendBody, dollars(14), verdicts, (body, more, verdict) => {
    expect(score({ ...body, amount: body.amount + more }, verdict).score).toBeLessThanOrEqual(
      score(body, verdict).score,
    )
  }))

it("over a supplied budget always blocks", () =>
  holds(
    spendBody,
    dollars(),
    fc.constantFrom("daily_budget_remaining", "monthly_remaining"),
    verdicts,
    (body, more, budget, verdict) => {
      expect(score({ ...body, amount: body.amount + more + 1e-6, [budget]: body.amount }, verdict).verdict).toBe(
        "block",
      )
    },
  ))

it("periods tile time, even where clocks change at midnight or by half an hour", () => {
  const changes = [
    ["America/New_York", "2026-03-08T07:00Z"],
    ["America/New_York", "2026-11-01T06:00Z"],
    ["America/Havana", "2026-03-08T05:00Z"],
    ["America/Havana", "2026-11-01T05:00Z"],
    ["America/Santiago", "2026-04-05T03:00Z"],
    ["America/Santiago", "2026-09-06T04:00Z"],
    ["Australia/Lord_Howe", "2026-04-04T15:00Z"],
    ["Australia/Lord_Howe", "2026-10-03T15:30Z"],
    ["Pacific/Chatham", "2026-04-04T14:00Z"],
    ["Asia/Kathmandu", "2026-12-31T18:15Z"],
  ]
  const intervals = fc.constantFrom("minutely", "hourly", "hourly", "daily", "daily", "weekly", "monthly", "yearly")
  holds(
    fc.constantFrom(...changes),
    fc.integer({ min: -200, max: 200 }),
    intervals,
    ([timeZone, change], minutes, resetInterval) => {
      const atMs = Date.parse(change) + minutes * 60_000
      // Asking about another year first empties the cache, so that each answer is worked out afresh.
      const at = (ms) => [0, ms].map((each) => periodAt({ resetInterval, timeZone, createdAtMs: 0 }, each))[1]
      const period = at(atMs)
      expect(period.startMs <= atMs && atMs < period.endMs).toBe(true)
      expect([at(period.startMs), at(period.endMs - 1), at(period.endMs).startMs]).toEqual([
        period,
        period,
        period.endMs,
      ])
    },
  )
})
