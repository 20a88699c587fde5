import * as Args from "@effect/cli/Args"
import * as HelpDoc from "@effect/cli/HelpDoc"
import * as Options from "@effect/cli/Options"
import * as ValidationError from "@effect/cli/ValidationError"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import { readAmount } from "./amount.ts"
import { quoted } from "./failure.ts"

export const optional = <A>(option: Options.Options<A>): Options.Options<A | undefined> =>
  Options.map(Options.optional(option), Option.getOrUndefined)

/** An option whose value `read` understands, or refuses with a reason. */
const valued = <A>(name: string, kind: string, about: string, read: (text: string) => Either.Either<A, string>) =>
  Options.text(name).pipe(
    Options.withPseudoName(kind),
    Options.withDescription(about),
    Options.mapEffect((text) =>
      Either.mapLeft(read(text), (reason) => ValidationError.invalidValue(HelpDoc.p(`--${name}: ${reason}`))),
    ),
  )

/** A blank one is refused: `--data "$UNSET"` must not come to mean the default folder. */
export const text = (name: string, kind: string, about: string) =>
  valued(name, kind, about, (value) => (value.trim() === "" ? Either.left("is empty.") : Either.right(value.trim())))

export const dollars = (name: string, about: string) => valued(name, "USD", about, readAmount)

export const whole = (name: string, min: number, max: number, about: string) =>
  valued(name, "N", about, (value) =>
    /^\d+$/.test(value.trim()) && Number(value) >= min && Number(value) <= max
      ? Either.right(Number(value))
      : Either.left(`must be a whole number from ${min} to ${max}, not ${quoted(value)}.`),
  )

const oneOf =
  <W extends string>(words: ReadonlyArray<W>) =>
  (value: string): Either.Either<W, string> => {
    const bare = (word: string) => word.toLowerCase().replace(/[\s_-]/g, "")
    return Either.fromNullable(
      words.find((word) => bare(word) === bare(value)),
      () => `must be one of ${words.join(", ")}, not ${quoted(value)}.`,
    )
  }

export const keyword = <const W extends string>(name: string, words: ReadonlyArray<W>, about: string) =>
  valued(name, "WORD", `${about} One of ${words.join(", ")}.`, oneOf(words))

export const flag = (name: string, about: string) => Options.withDescription(Options.boolean(name), about)

export const repeated = (name: string, kind: string, about: string) =>
  Options.text(name).pipe(Options.withPseudoName(kind), Options.withDescription(about), Options.repeated)

export const argument = (name: string, about: string) => Args.withDescription(Args.text({ name }), about)

const readArgument = <A>(name: string, about: string, read: (text: string) => Either.Either<A, string>) =>
  Args.mapEffect(argument(name, about), (value) =>
    Either.mapLeft(read(value), (reason) => HelpDoc.p(`${name}: ${reason}`)),
  )

export const dollarsArgument = (name: string, about: string) => readArgument(name, about, readAmount)

export const keywordArgument = <const W extends string>(name: string, words: ReadonlyArray<W>) =>
  readArgument(name, `One of ${words.join(", ")}.`, oneOf(words))

export const json = flag("json", "Print JSON.")

export const data = optional(
  text("data", "DIR", "The data folder. Default: SPENDGATE_DATA, else your standard data folder."),
)
