import { type Policy, type Rule, rewrite } from "./api.ts"

export const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b)

/** Edits the policy as it is now, not as it was last shown, so that another owner's change is kept. */
export const editPolicy = (edit: (policy: Policy) => object) =>
  rewrite(
    (call) => call("GET /v1/admin/policy"),
    (policy, call) => call("PUT /v1/admin/policy", { body: edit(policy) }),
  )

export const RULE_GONE = "Someone has changed or deleted this rule since you opened it."

export const replaceRule = (rule: Rule, ...replacement: ReadonlyArray<object>) =>
  editPolicy((policy) => {
    const index = policy.rules.findIndex((each) => same(each, rule))
    if (index < 0) throw new Error("Not saved, since the rule is no longer as it was. Close this and open it again.")
    return { ...policy, rules: [...policy.rules.slice(0, index), ...replacement, ...policy.rules.slice(index + 1)] }
  })
