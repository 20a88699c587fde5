import { readFileSync } from "node:fs"
import * as Either from "effect/Either"
import type * as Schema from "effect/Schema"
import { pathText, problemsOf } from "../../../ports/model/parser.ts"
import { failed } from "./failure.ts"

/** Reads a file that a person saved. The decoder drops a BOM, and JSON takes CRLF as it comes. */
export const readJsonFile = <A, I>(path: string, schema: Schema.Schema<A, I>): A => {
  const step = <B>(problem: (error: NodeJS.ErrnoException) => string, work: () => B): B => {
    try {
      return work()
    } catch (error) {
      throw failed(`${path}: ${problem(error as NodeJS.ErrnoException)}`)
    }
  }
  const bytes = step(
    ({ code }) => `cannot be read (${code}).`,
    () => readFileSync(path),
  )
  const text = step(
    () => "is not UTF-8 text. Save it again as UTF-8.",
    () => new TextDecoder("utf-8", { fatal: true }).decode(bytes),
  )
  const value: unknown = step(
    ({ message }) => `is not valid JSON: ${message}`,
    () => JSON.parse(text),
  )
  return Either.getOrThrowWith(problemsOf(schema, "error")(value), (problem) =>
    failed(`${path}: ${pathText(problem.path) || "the document"}: ${problem.rule}`),
  )
}
