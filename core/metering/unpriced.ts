import * as Effect from "effect/Effect"
import type { Actor } from "../../ports/model/key.ts"
import { type Plan, SYSTEM, transact } from "../ledger/transact.ts"

/** Tells the owner, once for each model, that calls to it are being refused for want of a price. */
export const noteUnpricedModel = (agent: Actor, provider: string, model: string) => {
  const receipt = { keyId: SYSTEM.id, name: `unpriced:${JSON.stringify([provider, model])}`, fingerprint: "", ref: "" }
  const event = { type: "model.unpriced", provider, model } as const
  return transact(agent, { keyId: SYSTEM.id, receiptNames: [receipt.name] }, ({ standing }) =>
    Effect.succeed<Plan<void>>({
      result: undefined,
      draft: standing.receipts.length > 0 ? undefined : { event, notices: [event], receipts: [receipt] },
    }),
  )
}
