import type { Action, ActionStatus } from "./action.ts"
import type { Budget, BudgetLine } from "./budget.ts"
import type { Actor, ApiKey } from "./key.ts"
import type { Micros } from "./money.ts"
import type { Policy } from "./policy.ts"
import type { MerchantLookup, Verdict } from "./score.ts"
import type { ReasonCode, ReportedCost, SpendRequest, Usage } from "./spend.ts"

export interface Closing {
  readonly spendId: string
  readonly previousMicros: Micros
  readonly amountMicros: Micros
}

export type JournalEvent =
  | {
      readonly type: "spend.decided"
      readonly request: SpendRequest
      readonly lookup: MerchantLookup
      readonly microThresholdUsd: number
      readonly verdict: Verdict
      readonly score: number
      readonly reasonCodes: ReadonlyArray<ReasonCode>
      readonly spendId: string | null
      readonly actionId: string | null
    }
  | (Closing & { readonly type: "spend.settled"; readonly estimated: boolean; readonly usage: Usage })
  | (Closing & { readonly type: "spend.released" })
  | (Closing & { readonly type: "spend.corrected"; readonly reason: string })
  | { readonly type: "spends.swept"; readonly spendIds: ReadonlyArray<string> }
  | { readonly type: "costs.reported"; readonly costs: ReadonlyArray<ReportedCost & { readonly spendId: string }> }
  | { readonly type: "action.created" | "action.decided"; readonly action: Action }
  | { readonly type: "action.joined"; readonly actionId: string }
  | { readonly type: "action.progressed"; readonly actionId: string; readonly status: ActionStatus }
  | { readonly type: "key.created" | "key.updated" | "key.revoked"; readonly key: ApiKey }
  | { readonly type: "budget.created" | "budget.updated" | "budget.deleted"; readonly budget: Budget }
  | { readonly type: "policy.replaced"; readonly policy: Policy }
  | { readonly type: "freeze.set"; readonly frozen: boolean }
  | { readonly type: "model.unpriced"; readonly provider: string; readonly model: string }

/** Something that the owner should hear about. It is committed with its cause, so it cannot be lost. */
export type Notice =
  | { readonly type: "action.created"; readonly action: Action; readonly lines: ReadonlyArray<BudgetLine> }
  | { readonly type: "action.decided"; readonly action: Action }
  | { readonly type: "budget.threshold"; readonly percent: number; readonly line: BudgetLine }
  | { readonly type: "budget.overrun"; readonly line: BudgetLine }
  | { readonly type: "freeze.set"; readonly frozen: boolean; readonly key: Actor | null }
  | { readonly type: "owner_key.recovered"; readonly key: Actor }
  | { readonly type: "model.unpriced"; readonly provider: string; readonly model: string }

export interface JournalEntry {
  readonly id: string
  readonly atMs: number
  readonly actor: Actor
  /** The settings under which the change was decided. */
  readonly settingsVersion: number
  readonly event: JournalEvent
  readonly notices: ReadonlyArray<Notice>
}

export interface StoredEntry extends JournalEntry {
  /** Commit order, from 1. */
  readonly sequence: number
}
