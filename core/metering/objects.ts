import * as Effect from "effect/Effect"
import { notFound } from "../../ports/model/errors.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { observe, type Plan, SYSTEM, transact } from "../ledger/transact.ts"

// Every key shares the provider's account, so which key made a stored response or conversation is ours to remember.

const nameOf = (upstream: string, id: string) => `object:${JSON.stringify([upstream, id])}`

/** The first key to claim an object keeps it. */
export const claimObject = (agent: ApiKey, upstream: string, id: string) => {
  const receipt = { keyId: SYSTEM.id, name: nameOf(upstream, id), fingerprint: agent.id, ref: "" }
  return transact(agent, { keyId: SYSTEM.id, receiptNames: [receipt.name] }, ({ standing }) =>
    Effect.succeed<Plan<void>>({
      result: undefined,
      draft:
        standing.receipts.length > 0
          ? undefined
          : { event: { type: "object.stored", upstream, id }, receipts: [receipt] },
    }),
  )
}

/** To read an object, a key must have made it. One that nobody claimed, having been made before we kept track, still serves as input. */
export const requireObjects = Effect.fnUntraced(function* (
  agent: ApiKey,
  upstream: string,
  ids: ReadonlyArray<string>,
  use: "read" | "input",
) {
  if (ids.length === 0) return
  const { standing } = yield* observe({ keyId: SYSTEM.id, receiptNames: ids.map((id) => nameOf(upstream, id)) })
  const makers = new Map(standing.receipts.map(({ name, fingerprint }) => [name, fingerprint]))
  const foreign = ids.find(
    (id) => (makers.get(nameOf(upstream, id)) ?? (use === "input" ? agent.id : null)) !== agent.id,
  )
  if (foreign !== undefined) return yield* notFound("stored object", foreign)
})
