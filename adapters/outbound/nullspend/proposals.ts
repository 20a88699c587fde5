import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { increaseIn } from "../../../core/approvals/propose.ts"
import { digestOf } from "../../../core/ledger/digest.ts"
import { remember } from "../../../core/ledger/memo.ts"
import { parser } from "../../../ports/model/parser.ts"
import { type ActionState, type IncreaseRequest, type Proposal, Proposals } from "../../../ports/proposals.ts"
import type { BudgetReport, BudgetRow } from "../../../ports/reports.ts"
import { asRemoteFailure, type Http } from "./http.ts"
import { findTarget, increasePayload, watchGrants } from "./increases.ts"
import { ActionId, ActionWithId, Created } from "./replies.ts"
import { awaitDecision } from "./wait.ts"

const INCREASE = "budget_increase"

/** The type under which one that NullSpend does not know is sent. Approving it has no effect on the server. */
const CARRIER = "http_post"

const ACCEPTED_TYPES = [
  CARRIER,
  INCREASE,
  "send_email",
  "http_delete",
  "shell_command",
  "db_write",
  "file_write",
  "file_delete",
]

/** The approver sees a payload's first entries, so the real type leads, and nothing of the agent's may displace it. */
const carried = (proposal: Proposal): Proposal => {
  const { type, payload, metadata, idempotencyKey } = proposal
  const lead = { requestedActionType: type }
  const displaces = Object.keys(payload).some((name) => Object.hasOwn(lead, name) || /^\d+$/.test(name))
  return {
    ...proposal,
    type: CARRIER,
    payload: displaces ? { ...lead, payload } : { ...lead, ...payload },
    metadata: { ...metadata, ...lead },
    idempotencyKey: idempotencyKey && `${idempotencyKey}:${CARRIER}`,
  }
}

const stateOf = (action: ReturnType<typeof ActionWithId>["Type"]): ActionState => {
  const requested = action.metadata?.requestedActionType
  return {
    id: action.id,
    type: action.actionType === CARRIER && typeof requested === "string" ? requested : action.actionType,
    status: action.status,
    createdAtMs: action.createdAt,
    approvedAtMs: action.approvedAt,
    rejectedAtMs: action.rejectedAt,
    executedAtMs: action.executedAt,
    rejectionReason: action.rejectionReason,
    grantedMicros: action.approvedAmountMicrodollars,
    result: action.result,
    errorMessage: action.errorMessage,
  }
}

const pendingState = (id: string, type: string, createdAtMs: number): ActionState => ({
  id,
  type,
  status: "pending",
  createdAtMs,
  approvedAtMs: null,
  rejectedAtMs: null,
  executedAtMs: null,
  rejectionReason: null,
  grantedMicros: null,
  result: null,
  errorMessage: null,
})

const parseActionId = parser(Schema.Struct({ actionId: ActionId }))

export const remoteProposals = (http: Http, budgets: BudgetReport["Type"], defaultAgentId: string) => {
  const grants = watchGrants(budgets)
  const asked = new Map<string, { readonly lock: Effect.Semaphore; actionId?: string }>()

  const read = (send: Http["once"], id: string) =>
    Effect.map(send({ path: `/api/actions/${id}`, reply: ActionWithId(id) }), stateOf)

  const post = ({ type, payload, summary, agentId, metadata, lifetimeSeconds, idempotencyKey }: Proposal) => {
    const body = {
      agentId: agentId ?? defaultAgentId,
      actionType: type,
      payload,
      metadata: summary === null ? metadata : { summary, ...metadata },
      expiresInSeconds: lifetimeSeconds && Math.ceil(lifetimeSeconds),
    }
    const post = { body, idempotencyKey: idempotencyKey ?? `ns_${crypto.randomUUID()}` }
    return http.send({ path: "/api/actions", reply: Created, post })
  }

  const create = Effect.fnUntraced(function* (proposal: Proposal, target?: BudgetRow) {
    const { id, expiresAt } = yield* Effect.catchIf(
      post(proposal),
      ({ status }) => status === 400 && !ACCEPTED_TYPES.includes(proposal.type),
      () => post(carried(proposal)),
    )
    if (target !== undefined) yield* grants.watch(id, target, expiresAt ?? Number.POSITIVE_INFINITY)
    // Whatever this reply says, only a read of the action counts as a decision.
    return pendingState(id, proposal.type, yield* Clock.currentTimeMillis)
  })

  /** NullSpend opens an action for every request, so a retried tool call is joined here to the one still pending. */
  const submit = Effect.fnUntraced(function* (ask: unknown, proposal: Proposal, target?: BudgetRow) {
    const digest = yield* digestOf(ask)
    const earlier = asked.get(digest) ?? remember(asked, digest, { lock: Effect.unsafeMakeSemaphore(1) })
    const joinOrCreate = Effect.gen(function* () {
      if (earlier.actionId !== undefined) {
        const action = yield* Effect.catchIf(
          read(http.send, earlier.actionId),
          ({ status }) => status === 404,
          () => Effect.succeed(null),
        )
        if (action?.status === "pending") return action
        if (action !== null) yield* grants.withGrant(action)
      }
      const action = yield* create(proposal, target)
      earlier.actionId = action.id
      return action
    })
    return yield* asRemoteFailure(earlier.lock.withPermits(1)(joinOrCreate))
  })

  const proposeIncrease = Effect.fnUntraced(function* (request: IncreaseRequest) {
    const target = yield* findTarget(budgets, request)
    const proposal = { ...request, type: INCREASE, payload: increasePayload(target, request), summary: null }
    const ask = [target.budgetId, target.entityType, target.entityId, request.amountMicros, request.reason]
    return yield* submit(ask, proposal, target)
  })

  return Proposals.of({
    proposeIncrease,
    propose: Effect.fnUntraced(function* (proposal) {
      const { lifetimeSeconds: _lifetime, idempotencyKey: _key, ...ask } = proposal
      if (proposal.type !== INCREASE) return yield* submit(ask, proposal)
      return yield* proposeIncrease(yield* increaseIn(proposal))
    }),
    get: Effect.fnUntraced(function* (actionId, waitMs) {
      yield* parseActionId({ actionId })
      const action =
        waitMs <= 0 ? read(http.send, actionId) : awaitDecision(http, actionId, read(http.once, actionId), waitMs)
      return yield* grants.withGrant(yield* asRemoteFailure(action))
    }),
  })
}
