import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import * as Options from "@effect/cli/Options"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"

const text = (name: string, value: string, description: string) =>
  Options.text(name).pipe(
    Options.withPseudoName(value),
    Options.withDescription(description),
    Options.optional,
    Options.map(Option.getOrUndefined),
  )

export const simulateCommand = Command.make(
  "simulate",
  {
    scenario: Args.text({ name: "scenario.json" }).pipe(
      Args.withDescription(
        "The agents, budgets, human and faults. Default: a month with six kinds of agent. Example: spendgate simulate scenario.json --seed 7 --json",
      ),
      Args.optional,
      Args.map(Option.getOrUndefined),
    ),
    seed: text("seed", "N", "Fixes every random choice. Default: the scenario's, else 1."),
    policy: text(
      "policy",
      "FILE",
      "A policy to try in place of the scenario's. Example: spendgate simulate --policy policy.json",
    ),
    json: Options.boolean("json").pipe(Options.withDescription("Print the results as JSON.")),
    report: text(
      "report",
      "out.html",
      "Also write the results, with charts, to one HTML file. Example: spendgate simulate --report report.html",
    ),
  },
  (args) => Effect.promise(async () => (await import("./run.ts")).runSimulation(args)),
).pipe(Command.withDescription("Try a policy on simulated agents. Nothing real is spent or stored."))
