import { NEVER } from "../../ports/model/budget.ts"
import type { Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { Verdict } from "../../ports/model/score.ts"
import type { ReasonCode } from "../../ports/model/spend.ts"
import { allowanceBudget } from "../budgets/lines.ts"

import { compilePolicy, covers } from "../gate/conditions.ts"
import { verdictOn } from "../gate/verdict.ts"
import {
  cutsAsked,
  factsWithin,
  familiesOf,
  judgedAmount,
  rangesOf,
  type SpendClass,
  type StudiedFacts,
  type Study,
  studying,
} from "./classes.ts"
import { strictness } from "./laws.ts"

export interface Side {
  readonly verdict: Verdict
  readonly reasonCodes: ReadonlyArray<ReasonCode>
  /** The names of the rules that decided it. */
  readonly rules: ReadonlyArray<string>
}

/** A kind of spend: all those whose verdict changes in the same way, for the same reasons. */
export interface PolicyChange {
  readonly loosens: boolean
  readonly before: Side
  readonly after: Side
  readonly example: SpendClass
  /** The amounts, inclusive, for which the example changes. */
  readonly fromMicros: Micros
  readonly toMicros: Micros
  /** 0; or, for a change that shows only later in a key's day, how much of its allowance the key has used. */
  readonly usedAllowanceMicros: Micros
  /** How many classes of spend change in this way. */
  readonly classes: number
}

const sideOf = (facts: StudiedFacts, amountMicros: Micros): Side => {
  const { verdict, codes, rules } = verdictOn(facts, judgedAmount(facts, amountMicros))
  return { verdict, reasonCodes: codes, rules: rules.map(({ name }) => name).sort() }
}

const changedRanges = (old: StudiedFacts, next: StudiedFacts, isCall: boolean) => {
  const changed: Array<{ name: string; before: Side; after: Side; fromMicros: Micros; toMicros: Micros }> = []
  for (const [fromMicros, toMicros] of rangesOf([...cutsAsked(old), ...cutsAsked(next)])) {
    // A call for 0 has an unknown amount, which is a family of its own.
    if (isCall && toMicros === 0) continue
    const [before, after] = [sideOf(old, toMicros), sideOf(next, toMicros)]
    if (before.verdict === after.verdict) continue
    const name = JSON.stringify([before, after])
    const last = changed.at(-1)
    if (last?.name === name && last.toMicros + 1 === fromMicros) last.toMicros = toMicros
    else changed.push({ name, before, after, fromMicros, toMicros })
  }
  return changed
}

const runDiff = (old: Policy, next: Policy, study: Study): ReadonlyArray<PolicyChange> => {
  // A change of allowance, or of what skips it, may alter no first spend of the day. So keys that have used it are tried too.
  const smallerAllowance = Math.min(allowanceBudget(old).limitMicros, allowanceBudget(next).limitMicros)
  const usedAllowances = new Set([0, smallerAllowance === NEVER ? 0 : smallerAllowance])
  const changes = new Map<string, PolicyChange>()
  for (const family of familiesOf([old, next])) {
    const { traits, classes, tool } = family
    const [oldFacts, nextFacts] = [factsWithin(old, family, study), factsWithin(next, family, study)]
    const [wasKnown, isKnown] = [compilePolicy(old).knownMerchants, compilePolicy(next).knownMerchants]
    const relisted =
      covers(wasKnown, traits.merchant) === covers(isKnown, traits.merchant)
        ? ""
        : traits.merchant?.coveredBy.find((id) => wasKnown.has(id) || isKnown.has(id))
    for (const example of classes) {
      const counted = new Set<string>()
      for (const usedAllowanceMicros of usedAllowances) {
        const ranges = changedRanges(
          oldFacts(example, usedAllowanceMicros),
          nextFacts(example, usedAllowanceMicros),
          tool !== undefined,
        )
        for (const { name, ...change } of ranges) {
          const kind = name + relisted + (tool ? `${tool.server}/${tool.name}` : "")
          const known = changes.get(kind)
          const classes = (known?.classes ?? 0) + Number(!counted.has(kind))
          counted.add(kind)
          const loosens = strictness(change.after.verdict) < strictness(change.before.verdict)
          const plainer = known === undefined || usedAllowanceMicros < known.usedAllowanceMicros
          changes.set(
            kind,
            plainer ? { ...change, loosens, example, usedAllowanceMicros, classes } : { ...known, classes },
          )
        }
      }
    }
  }
  return [...changes.values()].sort(
    (a, b) =>
      Number(b.loosens) - Number(a.loosens) ||
      strictness(a.after.verdict) - strictness(b.after.verdict) ||
      a.usedAllowanceMicros - b.usedAllowanceMicros ||
      b.toMicros - a.toMicros,
  )
}

/** The kinds of spend whose verdict differs between two policies, for a key with no budget. Loosenings come first. */
export const diffPolicies = (old: Policy, next: Policy, study: Study = {}) => studying(() => runDiff(old, next, study))
