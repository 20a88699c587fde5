import { readFileSync } from "node:fs"
import * as Either from "effect/Either"
import type * as Schema from "effect/Schema"
import { printParseErrorCode, stripComments, visit } from "jsonc-parser"
import { pathText, problemsOf } from "../../../ports/model/parser.ts"
import { failed } from "./failure.ts"
import { printable } from "./printable.ts"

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

/** `JSON.parse` names no line, and keeps only the last of a repeated key in silence. */
const checkJson = (path: string, text: string) => {
  const objects: Array<Set<string>> = []
  visit(text, {
    onObjectBegin: () => void objects.push(new Set()),
    onObjectEnd: () => void objects.pop(),
    onObjectProperty: (name, _offset, _length, line) => {
      // Only a warning, since 1.0.0 took such a file.
      if (objects.at(-1)?.has(name))
        console.error(
          printable(
            `spendgate: warning: ${path}, line ${line + 1}: "${name}" is given twice, and only the last counts.`,
          ),
        )
      objects.at(-1)?.add(name)
    },
    onError: (code, offset, _length, line) => {
      const why =
        /[\]}]/.test(text.charAt(offset)) && stripComments(text.slice(0, offset)).trimEnd().endsWith(",")
          ? "nothing follows the last comma"
          : printParseErrorCode(code)
              .replace(/\B[A-Z]/g, " $&")
              .toLowerCase()
      throw failed(`${path}: is not valid JSON: line ${line + 1}: ${why}.`)
    },
  })
}

export const readJsonFile = <A, I>(path: string, schema: Schema.Schema<A, I>): A => {
  const [step, text] = [stepsOn(path), readTextFile(path)]
  checkJson(path, text)
  const value: unknown = step(
    ({ message }) => `is not valid JSON: ${message}`,
    () => JSON.parse(stripComments(text, " ")),
  )
  return Either.getOrThrowWith(problemsOf(schema, "error")(value), (problem) =>
    failed(`${path}: ${pathText(problem.path) || "the document"}: ${problem.rule}`),
  )
}
