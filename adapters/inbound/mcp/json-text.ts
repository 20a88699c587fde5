import * as Option from "effect/Option"
import { oncePer } from "../../../core/ledger/memo.ts"
import { isRecord } from "../../../ports/model/fields.ts"
import { describeTool, type ToolInfo } from "./tool.ts"

const typesIn = (schema: unknown): ReadonlyArray<unknown> =>
  isRecord(schema) ? [schema.type, ...(Array.isArray(schema.anyOf) ? schema.anyOf.flatMap(typesIn) : [])] : []

const typesByArgument = oncePer(
  (tool: ToolInfo) =>
    new Map(Object.entries(describeTool(tool).inputSchema.properties).map(([name, each]) => [name, typesIn(each)])),
)

const parse = Option.liftThrowable((text: string): unknown => JSON.parse(text))

/** Numbers are left as written, since amounts are read from their digits. */
const typeOf = (value: unknown) =>
  Array.isArray(value) ? "array" : isRecord(value) ? "object" : typeof value === "boolean" ? "boolean" : null

const asMeant = (value: unknown, types: ReadonlyArray<unknown> = []): unknown =>
  typeof value === "string"
    ? Option.getOrElse(
        Option.filter(parse(value), (parsed) => types.includes(typeOf(parsed))),
        () => value,
      )
    : value

/** Some clients and models send an object, a list or a flag as its JSON text. An argument that takes only text keeps it. */
export const readJsonText = (tool: ToolInfo, sent: unknown): unknown => {
  const args = asMeant(sent, ["object"])
  if (!isRecord(args)) return args
  const types = typesByArgument(tool)
  return Object.fromEntries(Object.entries(args).map(([name, value]) => [name, asMeant(value, types.get(name))]))
}
