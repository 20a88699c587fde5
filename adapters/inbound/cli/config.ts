import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { prefixOf } from "../../../core/access/authenticate.ts"
import { type ConfigPlan, planConfig } from "../../../core/config/plan.ts"
import { configOf } from "../../../core/config/print.ts"
import { verifyPolicy } from "../../../core/policy/verify.ts"
import { formatMicros } from "../../../ports/model/money.ts"
import type { Problem } from "../../../ports/model/parser.ts"
import { SpendGateError } from "../../sdk/client/call.ts"
import { command, type Family } from "./command.ts"
import { asYaml, readConfigFile } from "./config-file.ts"
import { type Review, reviewText } from "./config-plan.ts"
import { type Issued, readDeployed, stepTaker } from "./config-steps.ts"
import { EXIT, mistyped } from "./failure.ts"
import type { Host } from "./host.ts"
import { argument, data, flag, json } from "./options.ts"
import { type Lines, show } from "./output.ts"
import { asOwner, ownerCommand } from "./owner.ts"
import { whatLoosens } from "./policy-study.ts"

/** A file that breaks its own expectations is as mistaken as one that cannot be read. */
const brokenExpectation = ({ after: policy }: ConfigPlan["policy"], host: Host): Problem | null => {
  if (!policy.expectations?.length) return null
  const verified = verifyPolicy(policy, { microThresholdUsd: host.microThresholdUsd() })
  if (Either.isLeft(verified)) return { path: ["policy", "expectations"], rule: verified.left.message }
  const breach = verified.right.breaches.find(({ kind }) => kind === "expectation")
  if (breach === undefined) return null
  return {
    path: ["policy", "expectations", policy.expectations.findIndex(({ name }) => name === breach.name)],
    rule: `is broken: a spend of ${formatMicros(breach.amountMicros)} gets ${breach.verdict} (${breach.reasonCodes.join(", ")})`,
  }
}

const reviewOf = async (plan: ConfigPlan, host: Host): Promise<Review> => {
  const { changes, unlisted, policy } = plan
  const replaced = changes.some(({ kind }) => kind === "policy")
  const loosenings = replaced ? await whatLoosens(policy.before, policy.after, host.microThresholdUsd()) : []
  return {
    changes: changes.map((each) => ({
      ...each,
      loosens: each.loosens || (each.kind === "policy" && loosenings.length > 0),
    })),
    loosenings,
    warnings: await Effect.runPromise(Effect.provide(plan.warnings, await host.publicSuffixes())),
    unlisted,
  }
}

const issuedText = ({ id, label, key }: Issued): Lines => [
  "",
  `Made the key ${JSON.stringify(label)} (${id}). It will not be shown again:`,
  `  ${key}`,
]

const applyCommand = command(
  "apply",
  {
    about:
      "Make the policy, budgets and keys match a JSON or YAML file. It checks everything first, and prints the plan.",
    examples: ["spendgate.yaml --dry-run", "spendgate.yaml", "spendgate.yaml --prune --dry-run --exit-code"],
    takes: {
      path: argument("file", "A file such as `spendgate config` prints."),
      dryRun: flag("dry-run", "Print the plan, and change nothing."),
      prune: flag("prune", "Delete the budgets, and revoke the keys, that the file's lists leave out."),
      exitCode: flag("exit-code", "Exit 1 if the plan has any change."),
      json,
      data,
    },
  },
  async ({ path, dryRun, prune, exitCode, json, data }, host) => {
    const { file, mistake } = readConfigFile(path)
    // The plan has the warnings. Those of the replies would repeat them, and speak of states that last a moment.
    await asOwner(host, host.targetOf(data), async (_, { quietly: call, secret }) => {
      const deployed = await readDeployed(call)
      const options = { prune, ownPrefix: prefixOf(secret), nowMs: Date.now(), maxBudgets: host.maxBudgets }
      const plan = Either.getOrThrowWith(planConfig(file, deployed, options), mistake)
      const broken = file.policy === undefined ? null : brokenExpectation(plan.policy, host)
      if (broken !== null) throw mistake(broken)
      const review = await reviewOf(plan, host)
      const say = (lines: Lines) => json || show(false, lines, () => lines)
      say(reviewText(review))

      const take = stepTaker(call, deployed)
      const keys: Array<Issued> = []
      let taken = 0
      try {
        for (const step of dryRun ? [] : plan.steps) {
          const issued = await take(step)
          taken++
          if (issued === null) continue
          keys.push(issued)
          say(issuedText(issued))
        }
      } catch (error) {
        if (!(error instanceof SpendGateError)) throw error
        const state = `Stopped after ${taken} of ${plan.steps.length} writes; run the command again to finish.`
        throw new SpendGateError(error.status, error.code, `${state} ${error.message}`)
      } finally {
        // Even after a failure, since these secrets are nowhere else.
        if (json) show(true, { ...review, applied: !dryRun && taken === plan.steps.length, keys }, () => [])
      }
      if (plan.steps.length === 0) return
      say(dryRun ? ["This was a dry run, so nothing was changed."] : [...(keys.length > 0 ? [""] : []), "Applied."])
      if (exitCode) process.exitCode = EXIT.failed
    })
  },
)

const configCommand = ownerCommand(
  "config",
  {
    about: "Print the policy, budgets and keys as a file that `apply` takes. It holds no secret.",
    examples: ["--yaml > spendgate.yaml", "> spendgate.json"],
    takes: { yaml: flag("yaml", "Print YAML, and not JSON.") },
  },
  async (call, { yaml, json }) => {
    if (yaml && json) throw mistyped("Give --yaml or --json, not both.")
    const config = configOf(await readDeployed(call))
    if (yaml) console.log(asYaml(config))
    else show(true, config, () => [])
  },
)

export const apply: Family = [applyCommand]

export const config: Family = [configCommand]
