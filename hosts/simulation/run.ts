import { closeSync, openSync, statSync, writeFileSync } from "node:fs"
import { getHeapStatistics } from "node:v8"
import * as Either from "effect/Either"
import { failed } from "../../adapters/inbound/cli/failure.ts"
import { readJsonFile } from "../../adapters/inbound/cli/json-file.ts"
import { printable } from "../../adapters/inbound/cli/printable.ts"
import { InvalidInput } from "../../ports/model/errors.ts"
import { Whole } from "../../ports/model/fields.ts"
import { problemsOf } from "../../ports/model/parser.ts"
import { Policy } from "../../ports/model/policy.ts"
import { BUILT_IN } from "./built-in.ts"
import { castOf } from "./cast.ts"
import { htmlReport } from "./report.ts"
import { MAX_SEED, type Scenario } from "./scenario.ts"
import { ScenarioFile } from "./scenario-file.ts"
import { type SimulateOptions, simulate } from "./simulate.ts"
import { verdictOf } from "./summary.ts"
import { resultsAsJson, resultsAsText } from "./text.ts"

interface Arguments {
  readonly scenario: string | undefined
  readonly seed: string | undefined
  readonly policy: string | undefined
  readonly json: boolean
  readonly report: string | undefined
}

const seedOf = (text: string) =>
  Either.getOrThrowWith(problemsOf(Whole(0, MAX_SEED), "error")(text), ({ rule }) => failed(`--seed ${rule}.`))

const scenarioOf = ({ scenario, seed, policy }: Arguments): Scenario => ({
  ...(scenario === undefined ? BUILT_IN : readJsonFile(scenario, ScenarioFile)),
  ...(seed !== undefined && { seed: seedOf(seed) }),
  ...(policy !== undefined && { policy: readJsonFile(policy, Policy) }),
})

/** About 3,300 were measured; the rest is room for the garbage collector. */
const BYTES_PER_PURCHASE = 4000

const checkMemory = (scenario: Scenario) => {
  const bytes = BYTES_PER_PURCHASE * castOf(scenario).reduce((sum, { purchases }) => sum + purchases, 0)
  if (bytes <= getHeapStatistics().heap_size_limit) return
  const setting = `NODE_OPTIONS=--max-old-space-size=${Math.ceil(bytes / 2 ** 20)}`
  throw failed(`This run would not fit in Node's heap. Shorten it, or set ${setting}.`)
}

const writing = (path: string, write: () => void) => {
  try {
    write()
  } catch (error) {
    throw failed(`${path}: cannot be written (${(error as NodeJS.ErrnoException).code}).`)
  }
}

/** Finds out before the run, rather than after it, that the report has nowhere to go. */
const checkReportPath = (path: string, inputs: ReadonlyArray<string | undefined>) => {
  writing(path, () => closeSync(openSync(path, "a")))
  const identity = (file: string) => {
    const { dev, ino } = statSync(file, { bigint: true })
    return `${dev} ${ino}`
  }
  if (inputs.some((input) => input !== undefined && identity(input) === identity(path)))
    throw failed(`--report would overwrite ${path}, which is an input. Give another name.`)
}

const progressBar = () => {
  let shown = -1
  return (share: number) => {
    const percent = Math.floor(100 * share)
    if (percent === shown) return
    shown = percent
    process.stderr.write(`\rSimulating [${"#".repeat(percent / 4).padEnd(25, ".")}] ${percent}%`)
  }
}

// The process exits as soon as the command returns, which would cut short a long write to a pipe.
const print = (text: string) =>
  new Promise((done) => {
    process.stdout.once("error", done).write(`${text}\n`, done)
  })

export const runSimulation = async (args: Arguments, options: SimulateOptions = {}): Promise<void> => {
  const { report } = args
  const scenario = scenarioOf(args)
  checkMemory(scenario)
  if (report !== undefined) checkReportPath(report, [args.scenario, args.policy])
  const onProgress = process.stderr.isTTY ? progressBar() : undefined
  const results = await simulate(scenario, { ...options, onProgress })
    .catch((error) => {
      if (!(error instanceof InvalidInput)) throw error
      const file = error.message.startsWith("budgets") ? args.scenario : (args.policy ?? args.scenario)
      throw failed(`${file}: ${error.message}`)
    })
    .finally(() => onProgress && process.stderr.write("\r\x1b[K"))

  await print(args.json ? resultsAsJson(results) : resultsAsText(results))
  for (const warning of results.warnings) console.error(printable(`spendgate: ${warning}`))
  if (results.violation !== null) {
    console.error(printable(`spendgate: ${verdictOf(results)} To see it again, add --seed ${results.seed}.`))
    process.exitCode = 1
  }
  if (report === undefined) return
  writing(report, () => writeFileSync(report, htmlReport(results)))
  console.error(printable(`Wrote ${report}`))
}
