import type { SettleBody, SpendBody } from "../../../core/gate/request.ts"
import type { DecisionReply, SpendReply } from "../../wire/spend.ts"
import type { Call } from "./call.ts"

export type SpendInput = typeof SpendBody.Encoded
export type SettleInput = typeof SettleBody.Encoded
export type DecisionOutput = typeof DecisionReply.Type
export type SpendOutput = typeof SpendReply.Type

/** One agent's gate, in the fields of the REST API, wherever it runs. Failures are `SpendGateError`s. */
export interface Gate {
  readonly authorize: (
    spend: SpendInput,
    options?: { readonly signal?: AbortSignal | undefined },
  ) => Promise<DecisionOutput>
  readonly settle: (spendId: string, settlement?: SettleInput) => Promise<SpendOutput>
  readonly release: (spendId: string) => Promise<SpendOutput>
}

export const remoteGate = (call: Call): Gate => ({
  authorize: (body, { signal } = {}) => call("POST /v1/spends", { body, signal }),
  settle: (id, body) => call("POST /v1/spends/:id/settle", { id, body }),
  release: (id) => call("POST /v1/spends/:id/release", { id }),
})
