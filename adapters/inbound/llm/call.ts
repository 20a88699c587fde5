import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { currentAgent } from "../../../core/access/authenticate.ts"
import { authorize } from "../../../core/gate/authorize.ts"
import { closeModelCall } from "../../../core/gate/close.ts"
import { bareSpend } from "../../../core/gate/request.ts"
import { oncePer } from "../../../core/ledger/memo.ts"
import { observe } from "../../../core/ledger/transact.ts"
import { type Quote, quoteOf } from "../../../core/metering/quote.ts"
import { outcomeOf } from "../../../core/metering/settlement.ts"
import { priceName } from "../../../core/metering/tariff.ts"
import { noteUnpricedModel } from "../../../core/metering/unpriced.ts"
import { inBackground } from "../../../ports/background.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { Ledger } from "../../../ports/ledger.ts"
import { invalid } from "../../../ports/model/errors.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { formatMicros, MAX_AMOUNT_MICROS } from "../../../ports/model/money.ts"
import type { SpendRequest } from "../../../ports/model/spend.ts"
import { Prices } from "../../../ports/prices.ts"
import type { Incoming } from "../http/message.ts"
import { actionIdOf, attributionOf, traceIdOf } from "./attribution.ts"
import { budgetHeaders, denialOf, unpricedDenial } from "./denial.ts"
import { type Closing, exchange } from "./exchange.ts"
import { type Api, type ModelCall, readCall } from "./request.ts"
import { outgoingFor, type Upstream } from "./upstream.ts"

export const MAX_BODY_BYTES = 32 * 1_048_576

const PATIENCE_MS = 30_000

/** About 13 s in all, well within the 30 s that a Worker gets after its reply. */
const SETTLE_RETRIES = Schedule.intersect(Schedule.exponential("200 millis"), Schedule.recurs(6))

const quoteFor = Effect.fnUntraced(function* (agent: ApiKey, order: ModelCall) {
  const { standing } = yield* observe({ keyId: agent.id })
  yield* currentAgent(standing)
  const { policy } = standing.settings
  const quoted = yield* quoteOf(policy, order)
  if (quoted._tag === "Left") {
    const [product, { size }] = [quoted.left, order]
    yield* noteUnpricedModel(agent, product.provider, priceName(product))
    return yield* Effect.fail(unpricedDenial(product, size.speaks || size.audioInputTokens > 0))
  }
  const quote = quoted.right
  if (quote.heldMicros <= MAX_AMOUNT_MICROS) return quote
  return yield* invalid("body", `could cost more than ${formatMicros(MAX_AMOUNT_MICROS)}; lower the output cap`)
})

/** A client that leaves can stop the gate at a read, but never between a hold's write and our learning its id. */
const stoppableAtReads = oncePer((ledger: Ledger["Type"]) =>
  Ledger.of({ ...ledger, standing: (query) => Effect.interruptible(ledger.standing(query)) }),
)

const takeHold = (agent: ApiKey, request: SpendRequest) =>
  Effect.updateService(authorize(agent, request, { patienceMs: PATIENCE_MS }), Ledger, stoppableAtReads)

/** Waits for a call to close, and books it. If that fails the hold stays, and goes on counting in full. */
const settle = (
  agent: ApiKey,
  spendId: string,
  quote: Quote,
  { traceId, actionId }: { traceId: string; actionId: string | undefined },
  closing: Promise<Closing>,
) =>
  Effect.gen(function* () {
    const startedMs = Date.now()
    const { ending, requestId } = yield* Effect.promise(() => closing)
    const outcome = yield* outcomeOf(quote, ending())
    const about = { provider: quote.product.provider, requestId, traceId, durationMs: Date.now() - startedMs }
    const booked =
      outcome.status === "released" ? outcome : { ...outcome, actionId, usage: { ...outcome.usage, ...about } }
    yield* Effect.retry(closeModelCall(agent, spendId, booked), {
      schedule: SETTLE_RETRIES,
      while: ({ _tag }) => _tag === "StorageUnavailable",
    })
  }).pipe(Effect.catchAllCause((cause) => Effect.logError(`could not close ${spendId}: ${Cause.squash(cause)}`)))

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
  const quote = yield* quoteFor(agent, { ...call, product: { ...call.product, provider } })
  const { model } = call.product
  const request: SpendRequest = {
    ...bareSpend(quote.heldMicros),
    ...attribution,
    source: "llm",
    model,
    merchant: `${upstream.provider}.com`,
    category: "api_call",
  }

  let onClose: (closing: Closing) => void = () => {}
  const closing = new Promise<Closing>((resolve) => {
    onClose = resolve
  })
  const { reply, abandon } = exchange(api, call, outgoing, onClose)

  const holding = Effect.gen(function* () {
    const decision = yield* takeHold(agent, request)
    if (decision.spendId === null) {
      const origin = (yield* Deployment).publicUrl ?? incoming.origin
      return yield* Effect.fail(denialOf(decision, quote, origin))
    }
    // Begun with the hold, so that the host knows from now on that there is a settle to wait for.
    yield* inBackground(settle(agent, decision.spendId, quote, { traceId, actionId: actionIdOf(incoming) }, closing))
    const overheadMs = performance.now() - startedMs
    Object.assign(added, budgetHeaders(decision.lines), {
      "X-SpendGate-Spend-Id": decision.spendId,
      "x-nullspend-overhead-ms": String(Math.round(overheadMs)),
      "Server-Timing": `preflight;dur=${overheadMs.toFixed(1)}`,
    })
  })
  return yield* Effect.onError(Effect.zipRight(Effect.uninterruptible(holding), reply), () => Effect.sync(abandon))
})
