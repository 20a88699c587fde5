import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"

import { decimalValue, MAX_AMOUNT_MICROS, MAX_LIMIT_MICROS, type Micros, toMicros, toUsd } from "./money.ts"

/**
 * One field of a message: its wire type, the rule that every failure quotes, and how it is read.
 * `read` returns undefined when the rule is broken.
 */
export const field = <I, A extends I>(
  wire: Schema.Schema<I>,
  rule: string,
  read: (input: I) => A | undefined,
  write: (value: A) => I = (value) => value,
): Schema.Schema<A, I> => {
  return Schema.transformOrFail(
    wire.annotations({ message: () => ({ message: rule, override: true }) }),
    Schema.Unknown as Schema.Schema<A>,
    {
      strict: true,
      decode: (input, _, ast) => {
        const value = read(input)
        return value === undefined ? Either.left(new ParseResult.Type(ast, input, rule)) : Either.right(value)
      },
      encode: (value) => Either.right(write(value)),
    },
  )
}

export const required = <A, I>(schema: Schema.Schema<A, I>, description: string) =>
  Schema.propertySignature(schema).annotations({ description })

export const optional = <A, I>(schema: Schema.Schema<A, I>, description: string) =>
  Schema.optional(schema).annotations({ description })

/** Storage cannot index NUL or half a surrogate pair. */
export const storable = (text: string): string => text.toWellFormed().replaceAll("\0", "\uFFFD")

export const Text = (max: number) =>
  field(Schema.String, `must be text of 1 to ${max} characters`, (input) => {
    const text = input.trim()
    return text.length > 0 && text.length <= max ? storable(text) : undefined
  })

/** One of a few words, in any letter case. */
export const Keyword = <const W extends string>(words: ReadonlyArray<W>) =>
  field(
    Schema.String.annotations({ jsonSchema: { type: "string", enum: [...words] } }),
    `must be one of ${words.join(", ")}`,
    (input) => words.find((word) => word === input.trim().toLowerCase()),
  )

export const Flag = field(Schema.Boolean, "must be true or false", (input) => input)

export const Numeric = Schema.Union(Schema.Number, Schema.String)

export const Whole = (min: number, max: number) =>
  field(Numeric, `must be a whole number from ${min} to ${max}`, (input) => {
    const value = decimalValue(input)
    return Number.isInteger(value) && value >= min && value <= max ? value : undefined
  })

export const Decimal = (max: number, rule: string) =>
  field(Numeric, rule, (input) => {
    const value = decimalValue(input)
    return value >= 0 && value <= max ? Math.abs(value) : undefined
  })

export const Seconds = (max: number) => Decimal(max, `must be a number of seconds from 0 to ${max}`)

const Usd = (min: Micros, max: Micros, mode: "ceil" | "floor") =>
  field(
    Numeric,
    `must be US dollars from ${toUsd(min)} to ${toUsd(max)}, as a number or a decimal string such as "12.50"`,
    (input): Micros | undefined => {
      const value = decimalValue(input)
      if (!(value >= 0 && value <= toUsd(max))) return undefined
      const micros = toMicros(input, mode)
      return micros >= min && micros <= max ? micros : undefined
    },
    toUsd,
  )

/** Dollars on the wire, microdollars inside. Spends round up and limits down, so rounding never frees money. */
export const Amount = Usd(0, MAX_AMOUNT_MICROS, "ceil")
export const Limit = Usd(0, MAX_LIMIT_MICROS, "floor")
export const Grant = Usd(0, MAX_AMOUNT_MICROS, "floor")
export const Increase = Usd(1, MAX_AMOUNT_MICROS, "floor")

export const Tokens = Whole(0, 1_000_000_000_000)

export const Instant = field(
  Numeric,
  "must be an ISO 8601 date, or a time with its offset, such as 2026-01-31 or 2026-01-31T09:00:00Z",
  (input) => {
    const text = String(input).trim().toUpperCase()
    if (!/^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.test(text) || Number.isNaN(Date.parse(text))) return undefined
    // Date.parse rolls 30 February into March.
    return new Date(text.slice(0, 10)).toJSON()?.startsWith(text.slice(0, 10)) ? Date.parse(text) : undefined
  },
  (ms) => new Date(ms).toISOString(),
)

export const isRecord = (input: unknown): input is Readonly<Record<string, unknown>> =>
  typeof input === "object" && input !== null && !Array.isArray(input)

/** Checked by hand rather than by Schema.Record, which would drop or obey a key named `__proto__`. */
export const Dictionary = <V>(values: object) =>
  Schema.Unknown.annotations({ jsonSchema: { type: "object", additionalProperties: values } }) as Schema.Schema<
    Readonly<Record<string, V>>
  >

export const TAG_KEY = /^[a-zA-Z0-9_-]{1,64}$/

export type Tags = Readonly<Record<string, string>>

export const Tags = field(
  Dictionary<string>({ type: "string" }),
  "must be an object of at most 10 tags, with keys of 1 to 64 letters, digits, _ or -, and text values of at most 256 characters",
  (input): Tags | undefined => {
    if (!isRecord(input)) return undefined
    const entries = Object.entries(input)
    const valid = entries.every(([key, value]) => TAG_KEY.test(key) && typeof value === "string" && value.length <= 256)
    if (!valid || entries.length > 10) return undefined
    return Object.fromEntries(entries.map(([key, value]) => [key, storable(value.trim())]))
  },
)

export type JsonObject = Readonly<Record<string, unknown>>

export const nestsWithin = (value: unknown, levels: number): boolean =>
  typeof value !== "object" ||
  value === null ||
  (levels > 0 && Object.values(value).every((child) => nestsWithin(child, levels - 1)))

export const JsonObject = (maxLength: number) =>
  field(
    Dictionary<unknown>({}),
    `must be a JSON object of at most ${maxLength} characters, nested at most 20 deep`,
    (input) =>
      isRecord(input) && nestsWithin(input, 20) && JSON.stringify(input).length <= maxLength ? input : undefined,
  )
