import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { ActionStatus } from "./model/action.ts"
import type { Failure, RemoteFailure } from "./model/errors.ts"
import type { JsonObject } from "./model/fields.ts"
import type { Micros } from "./model/money.ts"

interface Ask {
  /** Undefined when the agent gave none. */
  readonly agentId?: string | undefined
  readonly metadata?: JsonObject | undefined
  readonly lifetimeSeconds?: number | undefined
  readonly idempotencyKey?: string | undefined
}

export interface Proposal extends Ask {
  readonly type: string
  readonly payload: JsonObject
  readonly summary: string | null
}

export interface IncreaseRequest extends Ask {
  readonly amountMicros: Micros
  readonly reason: string
  readonly budgetId?: string | undefined
  readonly entityType?: string | undefined
  readonly entityId?: string | undefined
}

/** An action as its agent sees it. */
export interface ActionState {
  readonly id: string
  readonly type: string
  readonly status: ActionStatus
  /** True for a spend that the gate asked about. Its approval permits nothing until the gate has held it. */
  readonly isSpend?: boolean
  readonly createdAtMs: number
  readonly approvedAtMs: number | null
  readonly rejectedAtMs: number | null
  readonly executedAtMs: number | null
  readonly rejectionReason: string | null
  /** For an approved increase, where it is known. */
  readonly grantedMicros: Micros | null
  readonly result: JsonObject | null
  readonly errorMessage: string | null
  /** The rejected action that this one repeats. */
  readonly repeatOf?: string | undefined
}

type Answer = Effect.Effect<ActionState, Failure | RemoteFailure>

/** One agent's requests to a human. */
export class Proposals extends Context.Tag("spendgate/Proposals")<
  Proposals,
  {
    readonly propose: (proposal: Proposal) => Answer
    /** Fails at once if no budget matches. */
    readonly proposeIncrease: (request: IncreaseRequest) => Answer
    /** Waits up to `waitMs` for a pending action to be decided. */
    readonly get: (actionId: string, waitMs: number) => Answer
  }
>() {}
