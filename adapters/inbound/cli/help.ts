import * as HelpDoc from "@effect/cli/HelpDoc"
import { plainText, type Runnable } from "./command.ts"
import { aligned, indented, type Lines } from "./output.ts"
import { isOption } from "./syntax.ts"

/** What the library says of every option, whatever it is for. */
const BOILERPLATE = /^(This (setting|option|argument) |A user-defined piece|A true or false|An integer\.)/

const blocksOf = (doc: HelpDoc.HelpDoc): ReadonlyArray<HelpDoc.HelpDoc> =>
  doc._tag === "Sequence" ? [...blocksOf(doc.left), ...blocksOf(doc.right)] : [doc]

const paragraphsOf = (doc: HelpDoc.HelpDoc): Lines =>
  blocksOf(doc)
    .filter((block) => block._tag === "Paragraph" || block._tag === "Enumeration")
    .flatMap((block) => plainText(block).split("\n"))

export const section = (title: string, lines: Lines): Lines =>
  lines.length === 0 ? [] : ["", `${title}:`, ...indented(lines)]

export const usageOf = ({ name, parts }: Runnable): string =>
  [
    `spendgate ${name}`,
    ...parts.filter((part) => !isOption(part)).map(({ names, optional }) => (optional ? `[${names[0]}]` : names[0])),
    ...parts
      .filter((part) => isOption(part) && !part.optional && part.value !== null)
      .map(({ names, value }) => `${names.at(-1)} ${value}`),
    "[options]",
  ].join(" ")

/** One line to an option. The library's own layout takes six, and colours them even in a pipe. */
export const helpFor = (command: Runnable, verbs: ReadonlyArray<Runnable>): Lines => {
  const rows = blocksOf(command.help)
    .flatMap((block) => (block._tag === "DescriptionList" ? block.definitions : []))
    .map(([term, about]) => [
      plainText(HelpDoc.p(term)).replace(/^\((.*)\)/, "$1"),
      paragraphsOf(about)
        .filter((line) => !BOILERPLATE.test(line))
        .join(" "),
    ])
  const examples = [
    ...command.examples.map((example) => `${command.name} ${example}`),
    ...verbs.map(({ name, examples }) => `${name} ${examples[0] ?? ""}`),
  ]
  return [
    ...paragraphsOf(command.help),
    ...section("Usage", [usageOf(command)]),
    ...section("Commands", aligned(verbs.map(({ name, help }) => [name, paragraphsOf(help)[0] ?? ""]))),
    ...section("Arguments", aligned(rows.filter(([term]) => !term?.startsWith("-")))),
    ...section("Options", aligned(rows.filter(([term]) => term?.startsWith("-")))),
    ...section(
      "Examples",
      examples.map((example) => `spendgate ${example}`.trimEnd()),
    ),
  ]
}
