import * as Effect from "effect/Effect"
import { invalid } from "../../ports/model/errors.ts"
import type { Actor } from "../../ports/model/key.ts"
import { MAX_RULES, type Policy, type Rule } from "../../ports/model/policy.ts"
import { observe, type Plan, transact } from "../ledger/transact.ts"

export const currentSettings = Effect.map(observe({}), ({ standing }) => standing.settings)

const MAX_POLICY_LENGTH = 500_000

/** Applies `edit` to the policy as it stands at the moment of the write, so that no other edit is lost. */
export const editPolicy = (owner: Actor, edit: (policy: Policy) => Policy) =>
  transact(owner, {}, ({ standing }) => {
    const policy = edit(standing.settings.policy)
    if (policy.rules.length > MAX_RULES) return Effect.fail(invalid("rules", `must list at most ${MAX_RULES} entries`))
    if (JSON.stringify(policy).length > MAX_POLICY_LENGTH) {
      return Effect.fail(invalid("policy", `must be at most ${MAX_POLICY_LENGTH} characters of JSON`))
    }
    return Effect.succeed<Plan<Policy>>({
      result: policy,
      draft: { event: { type: "policy.replaced", policy }, edit: { policy } },
    })
  })

export const replacePolicy = (owner: Actor, policy: Policy) => editPolicy(owner, () => policy)

/** Adding a rule that is already there changes nothing, so a second click is harmless. */
export const addRule = (owner: Actor, rule: Rule) =>
  editPolicy(owner, (policy) => ({
    ...policy,
    rules: [...policy.rules.filter((each) => JSON.stringify(each) !== JSON.stringify(rule)), rule],
  }))

export const setFrozen = (owner: Actor, frozen: boolean) =>
  transact(owner, {}, ({ standing }) =>
    Effect.succeed<Plan<boolean>>({
      result: frozen,
      draft:
        standing.settings.frozen === frozen
          ? undefined
          : {
              event: { type: "freeze.set", frozen },
              notices: [{ type: "freeze.set", frozen, key: null }],
              edit: { frozen },
            },
    }),
  )
