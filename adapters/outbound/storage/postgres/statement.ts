import { storable } from "../../../../ports/model/fields.ts"
import type { Param, Sql } from "../sql/driver.ts"

/** Each connection keeps a plan for each name. Statements past this many are planned every time. */
const MAX_NAMES = 400

export interface Statement {
  readonly text: string
  /** Empty for one that is not worth keeping prepared. */
  readonly name: string
}

/** SQLite takes a parameter's type from its value. Postgres must be told, and works out only that of a null. */
const TYPES = { t: '::text COLLATE "C"', i: "::bigint", f: "::float8", n: "" }

const kindOf = (param: Param): keyof typeof TYPES =>
  typeof param === "string" ? "t" : param === null ? "n" : Number.isSafeInteger(param) ? "i" : "f"

export const unnamed = ({ shape, params }: Sql): Statement => {
  let count = 0
  const text = shape.postgres.replaceAll("?", () => `($${++count}${TYPES[kindOf(params[count - 1] ?? null)]})`)
  return { text, name: "" }
}

const known = new Map<Sql["shape"], Map<string, Statement>>()
let names = 0

export const named = (query: Sql): Statement => {
  let kinds = ""
  for (const param of query.params) kinds += kindOf(param)
  const variants = known.get(query.shape)
  const found = variants?.get(kinds)
  if (found !== undefined || names === MAX_NAMES) return found ?? unnamed(query)
  const made = { text: unnamed(query).text, name: `s${names++}` }
  known.set(query.shape, (variants ?? new Map()).set(kinds, made))
  return made
}

/** Postgres refuses a NUL even in what is only searched for. */
export const valuesOf = ({ params }: Sql): Array<string | null> =>
  params.map((param) =>
    typeof param === "string" ? (param.includes("\0") ? storable(param) : param) : param === null ? null : `${param}`,
  )
