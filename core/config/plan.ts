import type * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Problem } from "../../ports/model/parser.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { ConfigFile } from "./file.ts"
import { type MatchOptions, matchConfig } from "./match.ts"
import { keyNamer } from "./print.ts"
import { renameKeysInPolicy } from "./references.ts"
import { type Change, changesIn, warningsIn } from "./review.ts"
import type { Deployed } from "./state.ts"
import { type Step, stepsFor } from "./steps.ts"

export interface ConfigPlan {
  readonly changes: ReadonlyArray<Change>
  /** An effect only because it may consult the list of public suffixes. */
  readonly warnings: Effect.Effect<ReadonlyArray<string>>
  /** What the file's sections do not list, and the plan leaves as it is. */
  readonly unlisted: ReadonlyArray<Pick<Change, "kind" | "name">>
  /** With keys by name, for comparing verdicts. */
  readonly policy: { readonly before: Policy; readonly after: Policy }
  readonly steps: ReadonlyArray<Step>
}

/** What would make the deployment match the file: for a reviewer, and as writes. */
export const planConfig = (
  file: ConfigFile,
  deployed: Deployed,
  options: MatchOptions & { readonly maxBudgets: number },
): Either.Either<ConfigPlan, Problem> =>
  Either.flatMap(matchConfig(file, deployed, options), (matched) => {
    const steps = stepsFor(matched)
    const most = deployed.budgets.length + steps.filter(({ type }) => type === "budget.create").length
    if (most > Math.max(options.maxBudgets, deployed.budgets.length)) {
      const rule = `there would be ${most} at once, since the old ones go last, and the most is ${options.maxBudgets}; one budget with entity_limits can stand for many`
      return Either.left({ path: ["budgets"], rule })
    }
    const { policy, budgets, keys, unlisted } = matched
    const nameOf = keyNamer(
      keys.map(({ id, before, after }) => ({ id, label: (after ?? before)?.label ?? null, revoked_at: null })),
    )
    return Either.right({
      changes: changesIn(matched, nameOf),
      warnings: warningsIn(matched),
      unlisted: [
        ...budgets
          .filter(({ id }) => unlisted.has(id))
          .map(({ id, before }) => ({ kind: "budget" as const, name: before?.name ?? id })),
        ...keys.filter(({ id }) => unlisted.has(id)).map(({ id }) => ({ kind: "key" as const, name: nameOf(id) })),
      ],
      policy: { before: renameKeysInPolicy(policy.before, nameOf), after: renameKeysInPolicy(policy.after, nameOf) },
      steps,
    })
  })
