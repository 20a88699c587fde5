import { SpendGateError } from "../../sdk/client/call.ts"
import { VERSION } from "../../wire/common.ts"
import { type Family, type Runnable, runnable } from "./command.ts"
import { CommandFailure, EXIT, mistyped, quoted } from "./failure.ts"
import { helpFor, section, usageOf } from "./help.ts"
import { aligned } from "./output.ts"
import { printable } from "./printable.ts"
import { tokensOf } from "./syntax.ts"

const simulate = async (): Promise<Family> => [
  runnable((await import("../../../hosts/simulation/command.ts")).simulateCommand, [
    "",
    "--policy policy.json --seed 7 --report month.html",
  ]),
]

/** Each is loaded only when it is asked for. */
const NOUNS = new Map<string, readonly [about: string, load: () => Promise<Family>]>([
  ["serve", ["Run the server", async () => (await import("../../../hosts/node/commands.ts")).serve]],
  [
    "mcp",
    ["Serve MCP over standard input and output", async () => (await import("../../../hosts/node/commands.ts")).mcp],
  ],
  ["connect", ["Make a key, and print a client's settings", async () => (await import("./connect.ts")).connect]],
  ["score", ["Score one spend; needs no key", async () => (await import("./score.ts")).score]],
  ["approvals", ["See and decide what agents ask", async () => (await import("./approvals.ts")).approvals]],
  ["budgets", ["List, make, change and delete budgets", async () => (await import("./budgets.ts")).budgets]],
  ["keys", ["List, make, freeze and revoke keys", async () => (await import("./keys.ts")).keys]],
  ["spends", ["Read and correct the ledger", async () => (await import("./spends.ts")).spends]],
  ["freeze", ["Stop all spending, or let it resume", async () => (await import("./freeze.ts")).freeze]],
  ["policy", ["Show, set, verify, compare and backtest", async () => (await import("./policy.ts")).policy]],
  ["simulate", ["Try a policy on simulated agents", simulate]],
])

const overview = () => [
  `SpendGate ${VERSION}: the spend gate for AI agents.`,
  ...section("Usage", ["spendgate <command> [options]", "spendgate <command> --help"]),
  ...section("Commands", aligned([...NOUNS].map(([name, [about]]) => [name, about]))),
  ...section("Examples", [
    "spendgate serve",
    "spendgate connect claude-code",
    "spendgate budgets create --limit 50 --reset-interval daily",
    "spendgate score 12.50 --merchant openai.com --category api_call",
  ]),
  "",
  "Owner commands act on the data folder, or on SPENDGATE_URL. They take SPENDGATE_OWNER_KEY, or prompt for it.",
]

/** The command that the first argument names, and the arguments left for it. */
const choose = ([bare, ...verbs]: Family, args: ReadonlyArray<string>): [Runnable, ReadonlyArray<string>] => {
  const word = tokensOf(bare.parts, args).find((token) => token.kind === "positional")
  if (word === undefined || verbs.length === 0) return [bare, args]
  const name = `${bare.name} ${word.value.toLowerCase()}`
  const chosen = /^\w+ (list|show)$/.test(name) ? bare : verbs.find((verb) => verb.name === name)
  if (chosen !== undefined) return [chosen, args.toSpliced(word.index, 1)]
  // After an unknown option, the word is more likely its value: the bare command will name the option.
  if (args[word.index - 1]?.startsWith("-")) return [bare, args]
  const known = verbs.map((verb) => verb.name.slice(bare.name.length + 1)).join(", ")
  throw mistyped(`${bare.name} has no command ${quoted(word.value)}. Use ${known}, or ${bare.name} alone.`)
}

const exitCodeOf = ({ status, code }: SpendGateError): number => {
  if (status === 401 || status === 403 || code === "invalid_api_key") return EXIT.keyRefused
  if (status === 400 || status === 413) return EXIT.usage
  return status === 0 || status >= 500 ? EXIT.unavailable : EXIT.notPossible
}

/** Options are named after the API's fields, so a field that the API refuses can be named as it was typed. */
const asTyped = (message: string, { parts }: Runnable): string =>
  message.replace(/^\w+(?=: )/, (field) => {
    const option = `--${field.replaceAll("_", "-")}`
    return parts.some(({ names }) => names.includes(option)) ? option : field
  })

const isHelp = (arg: string) => arg === "--help" || arg === "-h"

const dispatch = async ([first, ...rest]: ReadonlyArray<string>): Promise<void> => {
  if (first === "help" && rest.length > 0) return dispatch([...rest, "--help"])
  if (first === undefined || first === "help" || isHelp(first)) return console.log(overview().join("\n"))
  if (first === "--version" || first === "-v") return console.log(VERSION)
  const noun = NOUNS.get(first.toLowerCase())
  if (noun === undefined) {
    const cause = first.startsWith("-") ? "Options go after the command" : `There is no command ${quoted(first)}`
    throw mistyped(`${cause}. The commands are ${[...NOUNS.keys()].join(", ")}.`)
  }
  const family = await noun[1]()
  const [command, args] = choose(family, rest)
  if (args.some(isHelp)) return console.log(helpFor(command, command === family[0] ? family.slice(1) : []).join("\n"))
  await command.run(args).catch((error) => {
    if (error instanceof SpendGateError) throw new CommandFailure(exitCodeOf(error), asTyped(error.message, command))
    if (!(error instanceof CommandFailure) || error.exitCode !== EXIT.usage) throw error
    throw mistyped(`${error.message.replace(/\.?$/, ".")} Usage: ${usageOf(command)}`)
  })
}

export const runCli = async (argv: ReadonlyArray<string>): Promise<void> => {
  // A reader such as `head` may leave before the end.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error
  })
  await dispatch(argv.slice(2)).catch((error) => {
    if (!(error instanceof CommandFailure)) throw error
    console.error(`spendgate: ${printable(error.message)}`)
    process.exitCode = error.exitCode
  })
  // The process exits next, which would cut off whatever a slow pipe has not yet taken.
  await new Promise((flushed) => process.stdout.write("", flushed))
}
