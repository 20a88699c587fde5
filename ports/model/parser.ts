import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import type * as Schema from "effect/Schema"
import { InvalidInput } from "./errors.ts"

export interface Problem {
  readonly path: ReadonlyArray<PropertyKey>
  readonly rule: string
}

const KIND: Readonly<Record<string, string>> = {
  TypeLiteral: "a JSON object",
  TupleType: "a list",
  StringKeyword: "text",
}

/** Walks the issue by hand: the stock formatters print the offending value, which may be huge, deep or secret. */
const firstProblem = (issue: ParseResult.ParseIssue, path: ReadonlyArray<PropertyKey>): Problem => {
  if (issue._tag === "Pointer") return firstProblem(issue.issue, path.concat(issue.path))
  if (issue._tag === "Missing") return { path, rule: "is required" }
  if (issue._tag === "Unexpected") {
    const known = issue.message
      ?.match(/expected: (.*)/)?.[1]
      ?.replaceAll('"', "")
      .replaceAll(" | ", ", ")
    return { path, rule: `is not a known field${known?.trim() ? `; use ${known}` : ""}` }
  }
  const annotated = issue.ast.annotations[Symbol.for("effect/annotation/Message")]
  if (typeof annotated === "function") return { path, rule: annotated(issue).message }
  if (issue._tag === "Type" || issue._tag === "Forbidden") {
    return { path, rule: issue.message ?? `must be ${KIND[issue.ast._tag] ?? String(issue.ast)}` }
  }
  if (issue._tag !== "Composite") return firstProblem(issue.issue, path)
  const problems = [issue.issues].flat().map((each) => firstProblem(each, path))
  return problems.reduce((best, next) => (next.path.length > best.path.length ? next : best))
}

export const pathText = (path: ReadonlyArray<PropertyKey>): string =>
  path
    .map((part, index) => (typeof part === "number" ? `[${part}]` : `${index ? "." : ""}${String(part).slice(0, 80)}`))
    .join("")

const decoderOf = <A, I, E>(
  schema: Schema.Schema<A, I>,
  unknownFields: "error" | "ignore",
  report: (problem: Problem) => E,
) => {
  const decode = ParseResult.decodeUnknownEither(schema, { onExcessProperty: unknownFields })
  return (input: unknown): Either.Either<A, E> =>
    Either.mapLeft(decode(input), (issue) => report(firstProblem(issue, [])))
}

export const problemsOf = <A, I>(schema: Schema.Schema<A, I>, unknownFields: "error" | "ignore") =>
  decoderOf(schema, unknownFields, (problem) => problem)

export type Parser<A> = (input: unknown) => Either.Either<A, InvalidInput>

/** Reads a message, or names its first bad field. Unknown fields are errors unless a contract says otherwise. */
export const parser = <A, I>(
  schema: Schema.Schema<A, I>,
  options: { unknownFields?: "error" | "ignore"; code?: (field: PropertyKey | undefined) => string } = {},
): Parser<A> =>
  decoderOf(
    schema,
    options.unknownFields ?? "error",
    ({ path, rule }) =>
      new InvalidInput({
        code: options.code?.(path[0]) ?? "invalid_body",
        message: `${pathText(path) || "body"}: ${rule}`,
      }),
  )
