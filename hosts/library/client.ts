import { type Call, type ClientOptions, makeCall } from "../../adapters/sdk/client/call.ts"
import { type Gate, remoteGate } from "../../adapters/sdk/client/gate.ts"

export { type ClientOptions, SpendGateError } from "../../adapters/sdk/client/call.ts"
export type { DecisionOutput, Gate, SettleInput, SpendInput, SpendOutput } from "../../adapters/sdk/client/gate.ts"

/** A SpendGate server as promises. `call` reaches every agent and owner route, typed by its "METHOD /path". */
export const createClient = (options: ClientOptions): Gate & { readonly call: Call } => {
  const call = makeCall(options)
  return { ...remoteGate(call), call }
}
