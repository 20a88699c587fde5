import * as Schema from "effect/Schema"
import { Dollars, List, Name, ServerName, ToolName } from "./conditions.ts"
import { Dictionary, field, isRecord, Keyword, optional, required } from "./fields.ts"

const PATH = /^[^.\s[\]*]{1,100}(\.[^.\s[\]*]{1,100}){0,19}$/

const Path = field(Schema.String, "must be names joined by dots, such as request.items.0.amount", (text) =>
  PATH.test(text.trim()) ? text.trim() : undefined,
)

export type Scalar = string | number | boolean

export const isScalar = (value: unknown): value is Scalar => ["string", "number", "boolean"].includes(typeof value)

const When = field(
  Dictionary<Scalar>({ type: ["string", "number", "boolean"] }),
  "must be an object of at most 20 paths, each with one text, number or boolean",
  (input) =>
    isRecord(input) &&
    Object.keys(input).length <= 20 &&
    Object.entries(input).every(([path, value]) => PATH.test(path) && isScalar(value))
      ? input
      : undefined,
)

export const AmountAt = Schema.Struct({
  path: required(Path, "Where the amount is in the call's arguments."),
  plus: optional(List(Path, 0, 20), "Further amounts to add, such as a tip. An absent one is 0."),
  unit: required(Keyword(["dollars", "cents", "micros"]), "What the amounts count."),
  currency_path: optional(Path, "Where the currency is. Anything but USD makes the amount unknown."),
})

/** What the calls to a tool cost. */
export const ToolEntry = Schema.Struct({
  server: required(ServerName, "The upstream's name."),
  tool: required(ToolName, "The tool's name, which may end in *."),
  when: optional(When, "Arguments that the call must have, compared without case or surrounding spaces."),
  price: optional(Dollars, "Dollars for each call. 0 is free."),
  amount: optional(AmountAt, "Where the call's arguments give its amount."),
  category: optional(Name(64), "The spend's category (api_call)."),
}).pipe(
  Schema.filter(
    ({ price, amount }) => (price === undefined) !== (amount === undefined) || "needs exactly one of price and amount",
  ),
)
export type ToolEntry = typeof ToolEntry.Type
