import * as Effect from "effect/Effect"
import { Metering } from "../../../core/metering/service.ts"
import { Deployment } from "../../../ports/deployment.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { Prices } from "../../../ports/prices.ts"
import type { Incoming } from "../http/message.ts"
import { actionIdOf, attributionOf, traceIdOf } from "./attribution.ts"
import { budgetHeaders, denialOf, unpricedDenial } from "./denial.ts"
import { type Closing, exchange } from "./exchange.ts"
import { type Api, readCall } from "./request.ts"
import { outgoingFor, type Upstream } from "./upstream.ts"

export const MAX_BODY_BYTES = 32 * 1_048_576

/** Prices a call, holds for it, sends it and settles it. `added` gathers the headers that any answer to it carries. */
export const proxyCall = Effect.fnUntraced(function* (
  api: Api,
  incoming: Incoming,
  agent: ApiKey,
  upstream: Upstream,
  path: string,
  added: Record<string, string>,
) {
  const traceId = traceIdOf(incoming)
  added["X-NullSpend-Trace-Id"] = traceId
  const received = yield* incoming.bytes(MAX_BODY_BYTES)
  const startedMs = performance.now()
  const outgoing = yield* outgoingFor(incoming, upstream, path)
  const { attribution, echo } = yield* attributionOf(incoming, agent)
  Object.assign(added, echo)
  const call = yield* readCall(api, received)
  const provider = (yield* (yield* Prices).providerAt(`${upstream.url}/v1`)) ?? upstream.provider
  const origin = (yield* Deployment).publicUrl ?? incoming.origin

  let onClose: (closing: Closing) => void = () => {}
  const closing = new Promise<Closing>((resolve) => {
    onClose = resolve
  })
  const { reply, abandon } = exchange(api, call, outgoing, onClose)
  let sentMs = 0

  const metered = (yield* Metering).callModel(agent, {
    order: { ...call, product: { ...call.product, provider } },
    upstream: upstream.provider,
    merchant: `${upstream.provider}.com`,
    attribution,
    send: (_, { lines, spendId }) => {
      sentMs = Date.now()
      const overheadMs = performance.now() - startedMs
      Object.assign(added, budgetHeaders(lines), {
        "X-SpendGate-Spend-Id": spendId,
        "x-nullspend-overhead-ms": String(Math.round(overheadMs)),
        "Server-Timing": `preflight;dur=${overheadMs.toFixed(1)}`,
      })
      return reply
    },
    closing: Effect.map(
      Effect.promise(() => closing),
      ({ ending, requestId }) => ({
        ending: ending(),
        usage: { requestId, traceId, durationMs: Date.now() - sentMs },
        actionId: actionIdOf(incoming),
      }),
    ),
  })
  return yield* Effect.catchTags(
    Effect.onError(metered, () => Effect.sync(abandon)),
    {
      CallRefused: ({ decision, quote }) => Effect.fail(denialOf(decision, quote, origin)),
      Unpriced: ({ product }) =>
        Effect.fail(unpricedDenial(product, call.size.speaks || call.size.audioInputTokens > 0)),
    },
  )
})
