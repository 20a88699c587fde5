import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type InvalidInput, invalid } from "../../ports/model/errors.ts"
import type { Actor } from "../../ports/model/key.ts"
import { MAX_RULES, type Policy, type Rule } from "../../ports/model/policy.ts"
import { Records } from "../../ports/records.ts"
import { observe, type Plan, transact } from "../ledger/transact.ts"

export const currentSettings = Effect.map(observe({}), ({ standing }) => standing.settings)

const MAX_POLICY_LENGTH = 500_000

/** A rule on a key that does not exist would look like protection and give none. */
export const checkKeyIds = (policy: Policy, keyIds: ReadonlyArray<string>): Either.Either<Policy, InvalidInput> => {
  const known = new Set(keyIds)
  for (const [index, { key_id = [] }] of policy.rules.entries()) {
    const stray = [key_id].flat().find((id) => !known.has(id.toLowerCase()))
    if (stray === undefined) continue
    return Either.left(
      invalid(
        `rules[${index}].key_id`,
        `${JSON.stringify(stray.slice(0, 20))} is no agent key's id; use the id (key_…), not the label`,
      ),
    )
  }
  return Either.right(policy)
}

const planPolicy = (policy: Policy): Plan<Policy> => ({
  result: policy,
  draft: { event: { type: "policy.replaced", policy }, edit: { policy } },
})

/** Unchecked, for scratch ledgers, where a policy may name keys that are not there. */
export const installPolicy = (actor: Actor, policy: Policy) =>
  transact(actor, {}, () => Effect.succeed(planPolicy(policy)))

/** Applies `edit` to the policy as it stands at the moment of the write, so that no other edit is lost. */
const editPolicy = (owner: Actor, edit: (policy: Policy) => Policy) =>
  transact(
    owner,
    {},
    Effect.fnUntraced(function* ({ standing }) {
      const policy = edit(standing.settings.policy)
      if (policy.rules.length > MAX_RULES) return yield* invalid("rules", `must list at most ${MAX_RULES} entries`)
      if (JSON.stringify(policy).length > MAX_POLICY_LENGTH) {
        return yield* invalid("policy", `must be at most ${MAX_POLICY_LENGTH} characters of JSON`)
      }
      const agents = (yield* (yield* Records).keys).filter(({ role }) => role === "agent")
      return planPolicy(
        yield* checkKeyIds(
          policy,
          agents.map(({ id }) => id),
        ),
      )
    }),
  )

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
