import { parseArgs } from "node:util"
import type { Usage } from "@effect/cli/Usage"
import * as Option from "effect/Option"
import { mistyped, quoted } from "./failure.ts"

/** One option or argument of a command. */
export interface Part {
  readonly names: ReadonlyArray<string>
  /** What stands for an option's value; null if it takes none. */
  readonly value: string | null
  readonly optional: boolean
  readonly repeats: boolean
}

export const partsOf = (usage: Usage, optional = false, repeats = false): ReadonlyArray<Part> => {
  switch (usage._tag) {
    case "Named":
      return [{ names: usage.names, value: Option.getOrNull(usage.acceptedValues), optional, repeats }]
    case "Optional":
      return partsOf(usage.usage, true, repeats)
    case "Repeated":
      return partsOf(usage.usage, true, true)
    case "Alternation":
    case "Concat":
      return [usage.left, usage.right].flatMap((side) => partsOf(side, optional, repeats))
    default:
      return []
  }
}

export const isOption = ({ names }: Part): boolean => names[0]?.startsWith("-") === true

export const tokensOf = (parts: ReadonlyArray<Part>, args: ReadonlyArray<string>) => {
  const valued = parts.flatMap(({ names, value }) => (value === null ? [] : names)).filter((name) => /^--/.test(name))
  const options = Object.fromEntries(valued.map((name) => [name.slice(2), { type: "string" as const }]))
  return parseArgs({ args: [...args], options, strict: false, tokens: true }).tokens
}

/**
 * The arguments in the one form that @effect/cli cannot misread: every option with its value, then `--`, then the rest.
 * Left to itself it takes an unknown option for an argument, and the 1 of `score --json 1` for the value of `--json`.
 */
export const unambiguous = (parts: ReadonlyArray<Part>, args: ReadonlyArray<string>): ReadonlyArray<string> => {
  const known = parts.filter(isOption)
  const given: Array<readonly [name: string, value: string]> = []
  const positionals: Array<string> = []
  for (const token of tokensOf(parts, args)) {
    if (token.kind === "positional") positionals.push(token.value)
    if (token.kind !== "option") continue
    const typed = args[token.index] ?? ""
    const part = known.find(({ names }) => names.includes(token.rawName))
    if (part === undefined) {
      if (/^-\$?[\d.]/.test(typed)) throw mistyped(`${quoted(typed)} is negative.`)
      const names = known.map(({ names }) => names.at(-1)).join(", ")
      throw mistyped(`There is no option ${quoted(typed.replace(/=.*/s, ""))}. The options are ${names}.`)
    }
    const name = part.names.at(-1) ?? token.rawName
    if (part.value === null && token.value !== undefined) throw mistyped(`${name} takes no value.`)
    if (part.value !== null && (token.value === undefined || (!token.inlineValue && token.value.startsWith("--"))))
      throw mistyped(`${name} needs a value.`)
    if (!part.repeats && given.some(([earlier]) => earlier === name)) throw mistyped(`${name} is given twice.`)
    given.push([name, token.value ?? "true"])
  }
  const extra = positionals[parts.length - known.length]
  if (extra !== undefined && !parts.some((part) => part.repeats && !isOption(part)))
    throw mistyped(`${quoted(extra)} is one argument too many.`)
  const missing = known.find(
    ({ names, value, optional }) => !optional && value !== null && !given.some(([name]) => names.includes(name)),
  )
  if (missing !== undefined) throw mistyped(`${missing.names.at(-1)} is required.`)
  return [...given.flat(), "--", ...positionals]
}
