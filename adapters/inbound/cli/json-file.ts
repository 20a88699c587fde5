import { readFileSync } from "node:fs"
import * as Either from "effect/Either"
import type * as Schema from "effect/Schema"
import { stripComments } from "jsonc-parser"
import { pathText, problemsOf } from "../../../ports/model/parser.ts"
import { failed } from "./failure.ts"

const stepsOn =
  (path: string) =>
  <B>(problem: (error: NodeJS.ErrnoException) => string, work: () => B): B => {
    try {
      return work()
    } catch (error) {
      throw failed(`${path}: ${problem(error as NodeJS.ErrnoException)}`)
    }
  }

/** Reads a file that a person saved. The decoder drops a BOM. */
export const readTextFile = (path: string): string => {
  const step = stepsOn(path)
  const bytes = step(
    ({ code }) => `cannot be read (${code}).`,
    () => readFileSync(path),
  )
  return step(
    () => "is not UTF-8 text. Save it again as UTF-8.",
    () => new TextDecoder("utf-8", { fatal: true }).decode(bytes),
  )
}

/** Comments become spaces, so that an error keeps its place. */
export const readJsonFile = <A, I>(path: string, schema: Schema.Schema<A, I>): A => {
  const [step, text] = [stepsOn(path), readTextFile(path)]
  const value: unknown = step(
    ({ message }) => `is not valid JSON: ${message}`,
    () => JSON.parse(stripComments(text, " ")),
  )
  return Either.getOrThrowWith(problemsOf(schema, "error")(value), (problem) =>
    failed(`${path}: ${pathText(problem.path) || "the document"}: ${problem.rule}`),
  )
}
