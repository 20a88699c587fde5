import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { Action, IncreaseSubject } from "../../ports/model/action.ts"
import type { BudgetLine } from "../../ports/model/budget.ts"
import { Conflict, invalid, NotFound } from "../../ports/model/errors.ts"
import { Flag, Increase, optional, Text } from "../../ports/model/fields.ts"
import type { Actor } from "../../ports/model/key.ts"
import { MAX_LIMIT_MICROS, type Micros } from "../../ports/model/money.ts"
import type { PageQuery } from "../../ports/model/page.ts"
import { type ActionFilter, Records } from "../../ports/records.ts"
import { emptyCounter } from "../budgets/lines.ts"
import { type Draft, type Moment, observe, type Plan, transact } from "../ledger/transact.ts"
import { APPROVAL_WINDOW_MS, actionIn, labelsAtStake, linesAtStake } from "./action.ts"

export const Approval = Schema.Struct({
  amount: optional(Increase, "For a budget increase: grant this many dollars in place of the amount asked for."),
  permanent: optional(Flag, "For a budget increase: raise the budget's limit, not only this period's counter."),
})

export const Rejection = Schema.Struct({ reason: optional(Text(2000), "Passed on to the agent.") })

const pendingIn = (moment: Moment, id: string): Either.Either<Action, NotFound | Conflict> =>
  Either.flatMap(actionIn(moment, id), (action) => {
    if (action.status === "pending") return Either.right(action)
    const code = action.status === "expired" ? "action_expired" : "invalid_action_transition"
    return Either.left(new Conflict({ code, message: `Action ${id} is already ${action.status}, and that is final.` }))
  })

const decision = (
  moment: Moment,
  owner: Actor,
  pending: Action,
  outcome: Partial<Action>,
  extra: Partial<Draft> = {},
): Plan<Action> => {
  const action = {
    ...pending,
    revision: pending.revision + 1,
    decidedAtMs: moment.nowMs,
    decidedBy: owner.label ?? owner.id,
    ...outcome,
  }
  const event = { type: "action.decided", action } as const
  const validUntilMs = Math.min(pending.expiresAtMs, extra.validUntilMs ?? pending.expiresAtMs)
  return { result: action, draft: { ...extra, event, notices: [event], action, validUntilMs } }
}

export const raise = (
  { nowMs }: Moment,
  line: BudgetLine | undefined,
  amountMicros: Micros,
  permanent: boolean,
): Either.Either<Partial<Draft>, NotFound | Conflict> => {
  if (line === undefined) {
    const message = "The budget that this increase is for has been deleted. Reject the request instead."
    return Either.left(new NotFound({ code: "budget_entity_not_found", message }))
  }
  if (line.limitMicros + amountMicros > MAX_LIMIT_MICROS) {
    return Either.left(
      new Conflict({ code: "limit_exceeded", message: "This would raise the limit past $1,000,000,000." }),
    )
  }
  const { budget, counter } = line
  return Either.right(
    permanent
      ? { edit: { budget: { ...budget, limitMicros: budget.limitMicros + amountMicros, updatedAtMs: nowMs } } }
      : {
          counters: [{ ...emptyCounter(budget, counter.label, nowMs), raisedMicros: amountMicros }],
          validUntilMs: counter.endMs,
        },
  )
}

export const approveAction = Effect.fnUntraced(function* (owner: Actor, id: string, grant: typeof Approval.Type = {}) {
  const labels = labelsAtStake(yield* actionIn(yield* observe({ actionId: id }), id))
  return yield* transact(
    owner,
    { actionId: id, labels },
    Effect.fnUntraced(function* (moment) {
      const pending = yield* pendingIn(moment, id)
      if (pending.subject.kind === "budget_increase") {
        const grantedMicros = grant.amount ?? pending.subject.requestedMicros
        const subject: IncreaseSubject = { ...pending.subject, grantedMicros, permanent: grant.permanent ?? false }
        const raised = yield* raise(moment, linesAtStake(moment, pending)[0], grantedMicros, subject.permanent)
        return decision(moment, owner, pending, { status: "approved", subject }, raised)
      }
      if (grant.amount !== undefined || grant.permanent) {
        return yield* invalid(
          grant.permanent ? "permanent" : "amount",
          "only applies to a budget increase; approve this as asked, or reject it",
        )
      }
      const expiresAtMs = pending.subject.kind === "spend" ? moment.nowMs + APPROVAL_WINDOW_MS : pending.expiresAtMs
      return decision(moment, owner, pending, { status: "approved", expiresAtMs })
    }),
  )
})

export const rejectAction = (owner: Actor, id: string, { reason }: typeof Rejection.Type = {}) =>
  transact(owner, { actionId: id }, (moment) =>
    Either.map(pendingIn(moment, id), (pending) =>
      decision(moment, owner, pending, { status: "rejected", rejectionReason: reason ?? null }),
    ),
  )

/** Actions as the approver needs them: each beside the budgets that it would draw on or raise, as they stand now. */
export const listActions = Effect.fnUntraced(function* (query: Omit<ActionFilter, "nowMs"> & PageQuery) {
  const records = yield* Records
  const { nowMs } = yield* observe({})
  const { data, cursor } = yield* records.actions({ ...query, nowMs })
  const open = data.filter(({ status }) => status === "pending")
  const moment = yield* observe({ labels: [...new Set(open.flatMap(labelsAtStake))] })
  return {
    data: data.map((action) => ({ action, lines: action.status === "pending" ? linesAtStake(moment, action) : [] })),
    cursor,
  }
})
