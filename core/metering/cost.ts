import type { Micros } from "../../ports/model/money.ts"
import type { FullRates, Tariff } from "./tariff.ts"

/** Whole tokens and searches, by the rate that each is billed at. Nothing is counted under two kinds. */
export type Counts = { readonly [Kind in keyof FullRates]?: number }

export interface Charge {
  readonly tariff: Tariff
  readonly counts: Counts
}

export const inputTokensOf = (counts: Counts): number =>
  (counts.input ?? 0) +
  (counts.cacheRead ?? 0) +
  (counts.cacheWrite ?? 0) +
  (counts.cacheWrite1h ?? 0) +
  (counts.audioInput ?? 0)

export const outputTokensOf = (counts: Counts): number => (counts.output ?? 0) + (counts.audioOutput ?? 0)

const SCALE = 1_000_000_000n

/** A rate to nine decimals, which sheds the float's own error. One that is smaller still is not free. */
const scaled = (rate: number): bigint => BigInt(rate === 0 ? 0 : Math.max(1, Math.round(rate * Number(SCALE))))

/** Dollars per million tokens are microdollars per token. Summed exactly, and rounded up once. */
export const costMicros = (charges: ReadonlyArray<Charge>): Micros => {
  let total = 0n
  for (const { tariff, counts } of charges) {
    const rates = tariff(inputTokensOf(counts))
    for (const [kind, count] of Object.entries(counts) as Array<[keyof FullRates, number]>) {
      const perSearch = kind === "webSearch" || kind === "fileSearch"
      total += BigInt(count) * scaled(rates[kind]) * (perSearch ? 1_000_000n : 1n)
    }
  }
  return Number((total + SCALE - 1n) / SCALE)
}
