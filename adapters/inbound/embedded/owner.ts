import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { createKey, NewKey, revokeKey } from "../../../core/access/keys.ts"
import { Approval, approveAction, listActions, Rejection, rejectAction } from "../../../core/approvals/decide.ts"
import {
  BudgetPatch,
  createBudget,
  deleteBudget,
  getBudget,
  NewBudget,
  statusesOf,
  updateBudget,
} from "../../../core/budgets/manage.ts"
import { observe } from "../../../core/ledger/transact.ts"
import { replacePolicy, setFrozen } from "../../../core/policy/edit.ts"
import { currentExposure } from "../../../core/policy/exposure.ts"
import type { Actor } from "../../../ports/model/key.ts"
import { parser } from "../../../ports/model/parser.ts"
import { Policy } from "../../../ports/model/policy.ts"
import { presentAction } from "../../wire/action.ts"
import { presentBudget } from "../../wire/budget.ts"
import { mapPage } from "../../wire/common.ts"
import { presentExposure } from "../../wire/exposure.ts"

/** The program that embeds the gate holds its storage, so it is the owner, and needs no key. */
const APP: Actor = { id: "app", label: "embedding app" }

const given = <A, I, B, E, R>(schema: Schema.Schema<A, I>, input: I, use: (parsed: A) => Effect.Effect<B, E, R>) =>
  Effect.flatMap(parser(schema)(input), use)

const budgetNow = ({ id }: { readonly id: string }) => Effect.map(getBudget(id), presentBudget)

/** The owner's side, in the fields of the REST API. */
export const Owner = {
  /** `key` is the secret, which is not stored: keep it to get the agent again with `agentFor`. */
  createAgent: (input: Omit<typeof NewKey.Encoded, "role">) =>
    given(NewKey, { ...input, role: "agent" }, (body) =>
      Effect.map(createKey(APP, body), ({ key, secret }) => ({ agent: key, key: secret })),
    ),
  revokeKey: (id: string) => Effect.asVoid(revokeKey(APP, id)),

  createBudget: (input: typeof NewBudget.Encoded) =>
    given(NewBudget, input, (body) => Effect.flatMap(createBudget(APP, body), budgetNow)),
  updateBudget: (id: string, input: typeof BudgetPatch.Encoded) =>
    given(BudgetPatch, input, (body) => Effect.flatMap(updateBudget(APP, id, body), budgetNow)),
  deleteBudget: (id: string) => Effect.asVoid(deleteBudget(APP, id)),
  /** Oldest first. */
  budgets: Effect.flatMap(observe({}), ({ standing, nowMs }) =>
    Effect.map(statusesOf(standing.settings.budgets, nowMs), (all) => all.map(presentBudget)),
  ),

  setPolicy: (input: typeof Policy.Encoded) => given(Policy, input, (policy) => replacePolicy(APP, policy)),
  setFrozen: (frozen: boolean) => given(Schema.Boolean, frozen, (value) => Effect.asVoid(setFrozen(APP, value))),
  exposure: (hours: number) =>
    given(Schema.Int.pipe(Schema.between(1, 8784)), hours, (value) =>
      Effect.map(currentExposure(value), presentExposure),
    ),

  pendingActions: (cursor?: string) =>
    Effect.map(listActions({ status: "pending", limit: 200, cursor }), (page) =>
      mapPage(page, ({ action, lines }) => presentAction(action, lines)),
    ),
  approve: (id: string, input: typeof Approval.Encoded = {}) =>
    given(Approval, input, (body) => Effect.map(approveAction(APP, id, body), presentAction)),
  reject: (id: string, input: typeof Rejection.Encoded = {}) =>
    given(Rejection, input, (body) => Effect.map(rejectAction(APP, id, body), presentAction)),
}
