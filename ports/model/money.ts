import * as BigDecimal from "effect/BigDecimal"

/**
 * Whole millionths of a US dollar. The brands are optional, so a plain number fits either unit, as the exported
 * records need, while one unit does not fit the other.
 */
export type Micros = number & { readonly __unit?: "micros" }
export type Usd = number & { readonly __unit?: "usd" }

export const MAX_AMOUNT_MICROS: Micros = 1_000_000_000_000
export const MAX_LIMIT_MICROS: Micros = 1_000_000_000_000_000

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i

/** The value of a JSON number or of a decimal string; NaN for any other text, such as " " or "0x10". */
export const decimalValue = (input: number | string): number =>
  typeof input === "number" ? input : DECIMAL.test(input.trim()) ? Number(input) : Number.NaN

/** Converts by decimal digits, so 0.07 is 70,000. `usd` must be a decimal from 0 to 1,000,000,000. */
export const toMicros = (usd: Usd | string, mode: "ceil" | "floor"): Micros => {
  const value = Number(usd)
  const nearest = Math.round(value * 1e6)
  if (typeof usd === "number" && nearest / 1e6 === value) return Math.abs(nearest)
  // An exponent such as 1e-999999999 would have BigDecimal build a number of that many digits.
  if (value < 1e-7) return mode === "ceil" && /^[^e]*[1-9]/i.test(String(usd)) ? 1 : 0
  const rounded = BigDecimal.round(BigDecimal.unsafeFromString(String(usd).trim()), { scale: 6, mode })
  return Number(BigDecimal.scale(rounded, 6).value)
}

export const toUsd = (micros: Micros): Usd => micros / 1e6

/** Two decimals, and as many more as the amount has: $5.00, $0.999, $0.0004. */
export const formatUsd = (usd: Usd): string => {
  const digits = String(usd)
  if (digits.includes("e")) return `$${digits}`
  const point = digits.indexOf(".")
  return point < 0 ? `$${digits}.00` : `$${digits.padEnd(point + 3, "0")}`
}

export const formatMicros = (micros: Micros): string => formatUsd(toUsd(micros))
