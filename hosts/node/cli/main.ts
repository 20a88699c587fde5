import * as Command from "@effect/cli/Command"
import * as Options from "@effect/cli/Options"
import * as ValidationError from "@effect/cli/ValidationError"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodePath from "@effect/platform-node/NodePath"
import * as NodeTerminal from "@effect/platform-node/NodeTerminal"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { VERSION } from "../../../adapters/wire/common.ts"
import { SetupError } from "../../service/env.ts"
import { dataFolder } from "../data-folder.ts"
import { simulateCommand } from "./simulate.ts"

const data = Options.text("data").pipe(
  Options.withDescription("The data folder. Default: SPENDGATE_DATA, else your standard data folder."),
  Options.optional,
  Options.map(Option.getOrUndefined),
)

const serve = Command.make(
  "serve",
  {
    port: Options.integer("port").pipe(
      Options.withDefault(43123),
      Options.withDescription("The port; 0 picks a free one."),
    ),
    host: Options.text("host").pipe(
      Options.withDefault("127.0.0.1"),
      Options.withDescription("The address to listen on."),
    ),
    memory: Options.boolean("memory").pipe(Options.withDescription("Keep everything in memory, and lose it on exit.")),
    data,
  },
  ({ port, host, memory, data }) =>
    Effect.promise(async () => {
      if (port < 0 || port > 65_535) throw new SetupError("--port must be from 0 to 65535.")
      if (memory && data !== undefined) throw new SetupError("Give --data or --memory, not both.")
      await (await import("../serve.ts")).serve(process.env, {
        host,
        port,
        folder: memory ? null : dataFolder(process.env, data),
      })
    }),
).pipe(Command.withDescription("Run the server."))

const mcp = Command.make("mcp", { data }, ({ data }) =>
  Effect.promise(async () => (await import("../stdio.ts")).serveMcp(process.env, data)),
).pipe(Command.withDescription("Serve MCP over standard input and output."))

const spendgate = Command.make("spendgate").pipe(Command.withSubcommands([serve, mcp, simulateCommand]))

export const runCli = async (argv: ReadonlyArray<string>): Promise<void> => {
  const platform = Layer.mergeAll(NodeFileSystem.layer, NodePath.layer, NodeTerminal.layer)
  const exit = await Effect.runPromiseExit(
    Effect.provide(Command.run(spendgate, { name: "SpendGate", version: VERSION })(argv), platform),
  )
  if (Exit.isSuccess(exit)) return
  const error = Cause.squash(exit.cause)
  // The parser has already said what is wrong with the arguments.
  if (ValidationError.isValidationError(error)) process.exitCode = 2
  else throw error
}
