import { stripVTControlCharacters } from "node:util"
import type { CliApp } from "@effect/cli/CliApp"
import * as CliConfig from "@effect/cli/CliConfig"
import * as Command from "@effect/cli/Command"
import * as CommandDescriptor from "@effect/cli/CommandDescriptor"
import * as HelpDoc from "@effect/cli/HelpDoc"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodePath from "@effect/platform-node/NodePath"
import * as NodeTerminal from "@effect/platform-node/NodeTerminal"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Types from "effect/Types"
import { mistyped } from "./failure.ts"
import { type Part, partsOf, unambiguous } from "./syntax.ts"

export interface Runnable {
  /** As typed after `spendgate`, such as "keys create". */
  readonly name: string
  readonly parts: ReadonlyArray<Part>
  readonly help: HelpDoc.HelpDoc
  /** Each as typed after the name. */
  readonly examples: ReadonlyArray<string>
  readonly run: (args: ReadonlyArray<string>) => Promise<void>
}

/** A noun's commands: the bare noun, then its verbs. */
export type Family = readonly [Runnable, ...Array<Runnable>]

const CONFIG = CliConfig.make({ showBuiltIns: false, showTypes: false, isCaseSensitive: true, autoCorrectLimit: 0 })

const platform = Layer.mergeAll(NodeFileSystem.layer, NodePath.layer, NodeTerminal.layer)

export const plainText = (doc: HelpDoc.HelpDoc): string => stripVTControlCharacters(HelpDoc.toAnsiText(doc)).trim()

export const runnable = <Name extends string, E, A>(
  command: Command.Command<Name, CliApp.Environment, E, A>,
  examples: ReadonlyArray<string>,
): Runnable => {
  const [name = ""] = Command.getNames(command)
  const parts = partsOf(Command.getUsage(command)).slice(1)
  const run = async (args: ReadonlyArray<string>) => {
    const exit = await CommandDescriptor.parse(command.descriptor, [name, ...unambiguous(parts, args)], CONFIG).pipe(
      Effect.mapError(({ error }) => mistyped(plainText(error))),
      Effect.flatMap((parsed) =>
        parsed._tag === "UserDefined"
          ? command.transform(command.handler(parsed.value), parsed.value)
          : Effect.die(new Error(`${name} has an option with the name of a built-in one`)),
      ),
      Effect.provide(platform),
      Effect.runPromiseExit,
    )
    if (Exit.isFailure(exit)) throw Cause.squash(exit.cause)
  }
  return { name, parts, help: Command.getHelp(command, CONFIG), examples, run }
}

/** What a command's options and arguments come to. */
export type Given<Config extends Command.Command.Config> = Types.Simplify<Command.Command.ParseConfig<Config>>

export const command = <const Config extends Command.Command.Config>(
  name: string,
  { about, examples, takes }: { about: string; examples: ReadonlyArray<string>; takes: Config },
  handler: (given: Given<Config>) => Promise<void>,
): Runnable =>
  runnable(
    Command.make(name, takes, (given) => Effect.promise(() => handler(given))).pipe(Command.withDescription(about)),
    examples,
  )
