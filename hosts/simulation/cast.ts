import type { NewBudget } from "../../core/budgets/fields.ts"
import { DAY_MS, HOUR_MS } from "../../core/ledger/time.ts"
import type { Conditions } from "../../ports/model/conditions.ts"
import type { Policy } from "../../ports/model/policy.ts"
import { HABITS } from "./kinds.ts"
import { type AgentSpec, DEFAULT_DAYS, type Scenario } from "./scenario.ts"

const groupOf = (spec: AgentSpec, days: number) => {
  const habit = HABITS[spec.kind]
  const fromMs = Math.min((spec.starts_after_hours ?? 0) * HOUR_MS, days * DAY_MS)
  const activeMs = Math.min((spec.runs_for_hours ?? Infinity) * HOUR_MS, days * DAY_MS - fromMs)
  return {
    spec,
    group: spec.name ?? spec.kind,
    kind: spec.kind,
    fromMs,
    activeMs,
    purchases: Math.round(((spec.per_day ?? habit.per_day) * activeMs) / DAY_MS),
    atOnce: spec.at_once ?? habit.at_once,
    amount: spec.amount ?? habit.amount,
    merchant: spec.merchant ?? spec.tool?.server ?? habit.merchant,
    category: spec.category ?? habit.category,
    waitMinutes: spec.wait_minutes ?? habit.wait_minutes,
  }
}

/** One agent, with its kind's defaults filled in. */
export type Member = ReturnType<typeof groupOf> & { readonly name: string }

export const castOf = ({ agents, days = DEFAULT_DAYS }: Scenario): ReadonlyArray<Member> =>
  agents.flatMap((spec) => {
    const { count = 1 } = spec
    const group = groupOf(spec, days)
    return Array.from({ length: count }, (_, index) => ({
      ...group,
      name: count === 1 ? group.group : `${group.group}-${index + 1}`,
    }))
  })

/** Finds the agents that a word stands for: one by its name, a group by the name they share, or by a real key's id. */
export const directoryOf = <M extends Member>(cast: ReadonlyArray<M>) => {
  const byWord = new Map<string, Array<M>>()
  for (const member of cast) {
    const words = [member.name, member.group, member.spec.key_id ?? member.name].map((word) => word.toLowerCase())
    for (const word of new Set(words)) byWord.set(word, [...(byWord.get(word) ?? []), member])
  }
  return (word: string): ReadonlyArray<M> => byWord.get(word.toLowerCase()) ?? []
}

type Directory<M> = (word: string) => ReadonlyArray<M>

/** Whether a budget's entities are agents' names. */
export const countsAgents = ({ entity_type: type }: typeof NewBudget.Type): boolean =>
  type === "api_key" || type === "agent" || type === "session"

/** A budget that names a group of agents becomes one budget for each of them, and so does a limit of their own. */
export const budgetsFor = <M extends Member>(
  budget: typeof NewBudget.Type,
  find: Directory<M>,
  keyIdOf: (member: M) => string,
): ReadonlyArray<typeof NewBudget.Type> => {
  if (!countsAgents(budget)) return [budget]
  const { entity_type: type, entity_id: id = "*", entity_limits: own = {} } = budget
  const idsOf = (word: string) => find(word).map((member) => (type === "api_key" ? keyIdOf(member) : member.name))
  if (id !== "*") return idsOf(id).map((entity_id) => ({ ...budget, entity_id }))
  // An agent's own name comes last, and so wins over its group's.
  const widestFirst = Object.entries(own).sort(([a], [b]) => find(b).length - find(a).length)
  const limits = widestFirst.flatMap(([word, limit]) => idsOf(word).map((each) => [each, limit] as const))
  return [{ ...budget, entity_limits: Object.fromEntries(limits) }]
}

/** The policy with real key ids in place of names. A name that no agent has stays, and so matches nobody. */
export const policyFor = <M extends Member>(policy: Policy, find: Directory<M>, keyIdOf: (member: M) => string) => {
  const idsOf = (word: string) => (find(word).length > 0 ? find(word).map(keyIdOf) : word)
  const withIds = <C extends Conditions>(conditions: C): C =>
    conditions.key_id === undefined ? conditions : { ...conditions, key_id: [conditions.key_id].flat().flatMap(idsOf) }
  const rules = policy.rules.map((rule) =>
    withIds(rule.except === undefined ? rule : { ...rule, except: [rule.except].flat().map(withIds) }),
  )
  return { ...policy, rules }
}

/** Rules that the run cannot put to the test. */
export const strayKeyWarnings = (policy: Policy, find: Directory<Member>): ReadonlyArray<string> =>
  policy.rules.flatMap(({ name, key_id, except = [] }) =>
    [{ key_id }, ...[except].flat()]
      .flatMap((each) => each.key_id ?? [])
      .filter((word) => find(word).length === 0)
      .map((word) => `Rule "${name}" names the key "${word}", which is no agent's name or key_id in this scenario.`),
  )
