import type { Policy } from "../../ports/model/policy.ts"
import type { Matched } from "./match.ts"
import { type Rename, renameKeysInBudget, renameKeysInPolicy } from "./references.ts"
import {
  BUDGET_FIELDS,
  type BudgetSettings,
  differing,
  IDENTITY_FIELDS,
  IN_PROGRESS,
  isTemporary,
  KEY_FIELDS,
  type KeySettings,
  picked,
  same,
  unissuedLabel,
} from "./state.ts"
import { isAsStrict, sameEntities, samePeriod, strictestOf, tightenedIn } from "./strictness.ts"

/** One write. What a step makes is known to later ones by the provisional `id` that it has here. */
export type Step = { readonly id: string } & (
  | { readonly type: "budget.create"; readonly budget: BudgetSettings }
  | { readonly type: "budget.update"; readonly from: BudgetSettings; readonly budget: BudgetSettings }
  | { readonly type: "budget.delete" }
  | { readonly type: "policy.replace"; readonly policy: Policy }
  /** Without `issuedAs`, its secret is thrown away. */
  | { readonly type: "key.create"; readonly key: KeySettings; readonly issuedAs: string | null }
  | { readonly type: "key.update"; readonly key: Partial<KeySettings> }
  | { readonly type: "key.rotate"; readonly issuedAs: string }
  | { readonly type: "key.revoke" }
)

/** A change that may tighten one thing and loosen another: as one write, or in halves that each go one way. */
interface Mixed {
  readonly whole: ReadonlyArray<Step>
  readonly tighten: ReadonlyArray<Step>
  readonly loosen: ReadonlyArray<Step>
}

/** Names that no budget has, not even one that an interrupted run left. */
const temporaryNames = ({ budgets }: Matched) => {
  const taken = new Set(budgets.map(({ before }) => before?.name?.toLowerCase()))
  let count = 0
  return (): string => {
    do count++
    while (taken.has(`${IN_PROGRESS} ${count}`))
    return `${IN_PROGRESS} ${count}`
  }
}

const standIn = (name: string, like: BudgetSettings): readonly [make: Step, remove: Step] => [
  { type: "budget.create", id: name, budget: { ...like, name, alert_at: [] } },
  { type: "budget.delete", id: name },
]

const splitBudget = (id: string, before: BudgetSettings, after: BudgetSettings, spareName: () => string): Mixed => {
  const update = (from: BudgetSettings, budget: BudgetSettings): Step => ({ type: "budget.update", id, from, budget })
  const whole = update(before, after)
  if (samePeriod(before, after)) {
    const both = strictestOf(before, after)
    return { whole: [whole], tighten: [update(before, both)], loosen: [update(both, after)] }
  }
  // One budget cannot count two periods, so a copy keeps one. A copy that never resets would have counted nothing.
  const copiesOld = after.reset_interval === null
  const [make, remove] = standIn(spareName(), copiesOld ? before : after)
  return { whole: [whole], tighten: copiesOld ? [make, whole] : [make], loosen: copiesOld ? [remove] : [whole, remove] }
}

const budgetSteps = ({ budgets }: Matched, spareName: () => string) => {
  const [tighten, loosen, mixed]: [Array<Step>, Array<Step>, Array<Mixed>] = [[], [], []]
  for (const { id, before, after } of budgets) {
    if (after === null) loosen.push({ type: "budget.delete", id })
    else if (before === null) tighten.push({ type: "budget.create", id, budget: after })
    else if (!sameEntities(before, after)) {
      // What a budget counts cannot be edited. The old one gives up its name, and binds until the end.
      tighten.push(
        { type: "budget.update", id, from: before, budget: { ...before, name: spareName() } },
        { type: "budget.create", id: `in place of ${id}`, budget: { ...after, name: after.name ?? id } },
      )
      loosen.push({ type: "budget.delete", id })
    } else if (differing(BUDGET_FIELDS, before, after).length > 0) {
      const update: Step = { type: "budget.update", id, from: before, budget: after }
      if (isAsStrict(after, before)) tighten.push(update)
      else if (isAsStrict(before, after)) loosen.push(update)
      else mixed.push(splitBudget(id, before, after, spareName))
    }
  }
  return { tighten, loosen, mixed }
}

const keysNamedIn = ({ policy, budgets }: Matched): ReadonlySet<string> => {
  const ids = new Set<string>()
  const note: Rename = (id) => {
    ids.add(id)
    return id
  }
  renameKeysInPolicy(policy.after, note)
  for (const { after } of budgets) if (after !== null) renameKeysInBudget(after, note)
  return ids
}

const stopped = (keyId: string): BudgetSettings => ({
  name: null,
  entity_type: "api_key",
  entity_id: keyId,
  limit: 0,
  reset_interval: null,
  time_zone: "UTC",
  policy: "strict_block",
  entity_limits: {},
  unnamed: null,
  alert_at: [],
})

const keySteps = (matched: Matched, spareName: () => string) => {
  const named = keysNamedIn(matched)
  const steps = () => [] as Array<Step>
  const [reserve, tighten, revoke, loosen, issue] = [steps(), steps(), steps(), steps(), steps()]
  const moves = { whole: steps(), tighten: steps(), loosen: steps() }
  for (const { id, before, after } of matched.keys) {
    const update = (key: Partial<KeySettings>): ReadonlyArray<Step> =>
      Object.keys(key).length === 0 ? [] : [{ type: "key.update", id, key }]
    if (after === null) {
      revoke.push({ type: "key.revoke", id })
      continue
    }
    const label = after.label ?? id
    const handOut = [{ type: "key.rotate", id, issuedAs: label } as const, ...update({ label })]
    if (before === null) {
      // Rules and budgets need the id first, and nobody may have the secret until they are in place.
      if (named.has(id))
        reserve.push({ type: "key.create", id, key: { ...after, label: unissuedLabel(label) }, issuedAs: null })
      issue.push(...(named.has(id) ? handOut : [{ type: "key.create", id, key: after, issuedAs: label } as const]))
      continue
    }
    const unissued = isTemporary(before.label) && before.label !== after.label
    if (unissued) issue.push(...handOut)
    const changed = differing(KEY_FIELDS, before, after).filter((field) => !(unissued && field === "label"))
    const tightened = tightenedIn(before, after)
    const moved = after.role === "agent" ? changed.filter((field) => field === "tags" || field === "user") : []
    const handedOver = IDENTITY_FIELDS.filter(
      (field) =>
        changed.includes(field) &&
        before[field] &&
        matched.keys.some((other) => other.after?.[field] === before[field]),
    )
    tighten.push(
      ...update({ ...picked(after, tightened), ...Object.fromEntries(handedOver.map((each) => [each, null])) }),
    )
    loosen.push(
      ...update(
        picked(
          after,
          changed.filter((field) => ![...tightened, ...moved].includes(field)),
        ),
      ),
    )
    if (moved.length === 0) continue
    // Under other tags a key meets other rules and budgets, so while both change it is kept from spending.
    const [stop, resume] = standIn(spareName(), stopped(id))
    moves.whole.push(...update(picked(after, moved)))
    moves.tighten.push(stop, ...update(picked(after, moved)))
    moves.loosen.push(resume)
  }
  // A spend has one key, so any number of keys can move as if at once.
  return { reserve, tighten, revoke, loosen, issue, mixed: moves.whole.length === 0 ? [] : [moves] }
}

/**
 * The writes, in an order that is safe to stop after any of them. First comes all that only tightens, so the deployment
 * is as strict as it was. Then one change of any kind, the policy if it has one, makes it as strict as it will be. What
 * only loosens comes after that, and secrets come last.
 */
export const stepsFor = (matched: Matched): ReadonlyArray<Step> => {
  const spareName = temporaryNames(matched)
  const [keys, budgets] = [keySteps(matched, spareName), budgetSteps(matched, spareName)]
  const { before, after: policy } = matched.policy
  const mixed = [...keys.mixed, ...budgets.mixed]
  const turn: ReadonlyArray<Step> = same(before, policy)
    ? (mixed.shift()?.whole ?? [])
    : [{ type: "policy.replace", id: "policy", policy }]
  return [
    ...keys.reserve,
    ...keys.tighten,
    ...budgets.tighten,
    ...mixed.flatMap(({ tighten }) => tighten),
    ...keys.revoke,
    ...turn,
    ...mixed.flatMap(({ loosen }) => loosen),
    ...budgets.loosen,
    ...keys.loosen,
    ...keys.issue,
  ]
}
