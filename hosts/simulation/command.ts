import * as Either from "effect/Either"
import { command, type Family } from "../../adapters/inbound/cli/command.ts"
import { argument, flag, optional, valued } from "../../adapters/inbound/cli/options.ts"

const verbatim = (name: string, value: string, about: string) =>
  optional(valued<string>(name, value, about, Either.right))

export const simulate: Family = [
  command(
    "simulate",
    {
      about: "Try a policy on simulated agents. Nothing real is spent or stored.",
      examples: ["", "--policy policy.json --seed 7 --report month.html"],
      takes: {
        scenario: optional(
          argument(
            "scenario.json",
            "The agents, budgets, human and faults. Default: a month with six kinds of agent. Example: spendgate simulate scenario.json --seed 7 --json",
          ),
        ),
        seed: verbatim("seed", "N", "Fixes every random choice. Default: the scenario's, else 1."),
        policy: verbatim(
          "policy",
          "FILE",
          "A policy to try in place of the scenario's. Example: spendgate simulate --policy policy.json",
        ),
        json: flag("json", "Print the results as JSON."),
        report: verbatim(
          "report",
          "out.html",
          "Also write the results, with charts, to one HTML file. Example: spendgate simulate --report report.html",
        ),
      },
    },
    async (given) => (await import("./run.ts")).runSimulation(given),
  ),
]
