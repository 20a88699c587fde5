import * as Effect from "effect/Effect"
import { renameKeysInBudget, renameKeysInPolicy } from "../../../core/config/references.ts"
import { type BudgetSettings, same, usualAlerts } from "../../../core/config/state.ts"
import type { Step } from "../../../core/config/steps.ts"
import { policyVersion } from "../../../core/policy/edit.ts"
import type { Call } from "../../sdk/client/call.ts"
import { allBudgets, allKeys } from "./lists.ts"

/** Oldest first. */
export const readDeployed = async (call: Call) => ({
  policy: await call("GET /v1/admin/policy"),
  budgets: (await allBudgets(call)).data.toReversed(),
  keys: (await allKeys(call)).data.toReversed(),
})

export interface Issued {
  readonly id: string
  readonly label: string
  readonly key: string
}

const patchOf = (budget: BudgetSettings, from?: BudgetSettings) => {
  const { name, limit, reset_interval, time_zone, policy, unnamed, alert_at: alerts } = budget
  const [was, now] = [new Map(Object.entries(from?.entity_limits ?? {})), new Map(Object.entries(budget.entity_limits))]
  const edited = [...new Set([...was.keys(), ...now.keys()])].filter((entity) => was.get(entity) !== now.get(entity))
  return {
    name,
    limit,
    reset_interval,
    time_zone,
    policy,
    // To state the default would have the server count the budget again.
    unnamed: unnamed === null || unnamed === from?.unnamed ? undefined : unnamed,
    alert_at: same(alerts, usualAlerts(budget)) ? null : alerts,
    entity_limits: Object.fromEntries(edited.map((entity) => [entity, now.get(entity) ?? null])),
  }
}

/** Gives the function that takes one step. Each write is refused if someone has changed its record since it was read. */
export const stepTaker = (call: Call, deployed: Awaited<ReturnType<typeof readDeployed>>) => {
  const records = new Map<string, { readonly id: string; readonly version: string }>(
    [...deployed.budgets, ...deployed.keys].map((record) => [record.id, record]),
  )
  const realId = (id: string) => records.get(id)?.id ?? id
  const real = (budget: BudgetSettings) => renameKeysInBudget(budget, realId)

  return async (step: Step): Promise<Issued | null> => {
    const seen = { id: realId(step.id), ifMatch: records.get(step.id)?.version }
    const noted = <R extends { readonly id: string; readonly version: string }>(reply: R) => {
      records.set(step.id, reply)
      return reply
    }
    switch (step.type) {
      case "policy.replace": {
        const ifMatch = await Effect.runPromise(policyVersion(deployed.policy))
        await call("PUT /v1/admin/policy", { body: renameKeysInPolicy(step.policy, realId), ifMatch })
        return null
      }
      case "budget.create": {
        const budget = real(step.budget)
        const body = { entity_type: budget.entity_type, entity_id: budget.entity_id, ...patchOf(budget) }
        noted(await call("POST /v1/admin/budgets", { body }))
        return null
      }
      case "budget.update":
        noted(await call("PATCH /v1/admin/budgets/:id", { ...seen, body: patchOf(real(step.budget), real(step.from)) }))
        return null
      case "budget.delete":
        await call("DELETE /v1/admin/budgets/:id", seen)
        return null
      case "key.create": {
        const { id, key } = noted(
          await call("POST /v1/admin/keys", { body: { ...step.key, label: step.key.label ?? "" } }),
        )
        return step.issuedAs === null ? null : { id, label: step.issuedAs, key }
      }
      case "key.update":
        noted(
          await call("PATCH /v1/admin/keys/:id", {
            ...seen,
            body: { ...step.key, label: step.key.label ?? undefined },
          }),
        )
        return null
      case "key.rotate": {
        const { id, key } = noted(await call("POST /v1/admin/keys/:id/rotate", { ...seen, body: {} }))
        return { id, label: step.issuedAs, key }
      }
      case "key.revoke":
        await call("DELETE /v1/admin/keys/:id", seen)
        return null
    }
  }
}
