import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Tracer from "effect/Tracer"
import type { Settings } from "../../ports/ledger.ts"
import { invalid } from "../../ports/model/errors.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { merged } from "../../ports/model/merged.ts"
import { formatMicros, MAX_AMOUNT_MICROS } from "../../ports/model/money.ts"
import type { Attribution, SpendRequest, Usage } from "../../ports/model/spend.ts"
import type { Product } from "../../ports/prices.ts"
import { currentAgent } from "../access/authenticate.ts"
import { Reprice } from "../gate/authorize.ts"
import type { Decision } from "../gate/decision.ts"
import { bareSpend } from "../gate/request.ts"
import { type Moment, observe, warnOnce } from "../ledger/transact.ts"
import { fitted, type Order, type Quote, quoteOf } from "./quote.ts"
import { type Held, NotHeld, run } from "./run.ts"
import { type Ending, outcomeOf } from "./settlement.ts"
import { endModelSpan, startModelSpan } from "./spans.ts"
import { pricedBy, priceName } from "./tariff.ts"

/** How long a call waits for other calls' holds to close, if only they are in its way. */
const PATIENCE_MS = 30_000

export class Unpriced extends Data.TaggedError("Unpriced")<{ readonly product: Product }> {}

export class CallRefused extends Data.TaggedError("CallRefused")<{
  readonly decision: Decision
  readonly quote: Quote
}> {}

/** The owner hears once of each model that has no price, and once of each that is priced as its sibling. */
const warnOfPrice = (agent: ApiKey, product: Product, pricedAs?: string) => {
  const [provider, model] = [product.provider, priceName(product)]
  const name = `${pricedAs === undefined ? "unpriced" : "sibling"}:${JSON.stringify([provider, model])}`
  return warnOnce(agent, name, { type: "model.unpriced", provider, model, pricedAs })
}

const quoteAt = Effect.fnUntraced(function* (moment: Moment, agent: ApiKey, order: Order) {
  yield* currentAgent(moment, agent)
  const quoted = yield* quoteOf(yield* pricedBy(moment), order)
  if (quoted._tag === "Left")
    return yield* Effect.zipRight(warnOfPrice(agent, quoted.left), new Unpriced({ product: quoted.left }))
  const { heldMicros, tariff, product } = quoted.right
  if (heldMicros > MAX_AMOUNT_MICROS) {
    return yield* invalid("body", `could cost more than ${formatMicros(MAX_AMOUNT_MICROS)}; lower the output cap`)
  }
  if (tariff.sibling !== undefined) yield* warnOfPrice(agent, product, tariff.sibling)
  return quoted.right
})

/** The most that a call can cost, under the policy as it is now. */
export const quote = (agent: ApiKey, order: Order) =>
  Effect.flatMap(observe({ keyId: agent.id }), (moment) => quoteAt(moment, agent, order))

export interface ModelCall<A, E, R> {
  readonly order: Order
  /** As OpenTelemetry names it. By default, `chat`. */
  readonly operation?: string
  readonly upstream: string
  readonly merchant: string
  readonly grows?: boolean
  readonly attribution: Partial<Pick<Attribution, "sessionId" | "customer" | "tags" | "agentId">>
  /** Sends the call as quoted, with the quote's `imposedCap` if it has one. */
  readonly send: (quote: Quote, held: Held) => Effect.Effect<A, E, R>
  /** Completes when the provider is done with a call that `send` began, which for a stream is long after `send` is. */
  readonly closing: Effect.Effect<{
    readonly ending: Ending
    readonly usage: Usage
    readonly actionId?: string | undefined
    /** The provider broke off its reply. */
    readonly broke?: boolean
  }>
}

const callAsQuoted = <A, E, R>(
  agent: ApiKey,
  call: ModelCall<A, E, R>,
  whole: Quote,
  pricedUnder?: Settings,
  patienceMs = PATIENCE_MS,
) => {
  const { order, upstream, merchant, attribution } = call
  const request: SpendRequest = merged(bareSpend(whole.heldMicros), {
    ...attribution,
    source: "llm",
    category: "api_call",
    merchant,
    upstream,
    model: order.product.model,
    ...(call.grows && { grows: true }),
    ...(order.fallbacks?.length && { fallbackModels: order.fallbacks.map(({ product }) => product.model) }),
  })
  // The gate fits the call inside its own decision, so that racing calls cannot each count on the same room.
  const quoteFor = ({ amountMicros }: Decision) => fitted(whole, amountMicros) ?? whole
  let span: Tracer.Span | undefined
  return run(agent, request, {
    pricedUnder,
    patienceMs,
    shrink:
      whole.policy.output_cap === "fit" ? (roomMicros) => fitted(whole, roomMicros)?.heldMicros ?? null : undefined,
    closesLater: true,
    work: (held) =>
      Effect.flatMap(startModelSpan(call.operation ?? "chat", order.product, held.spendId), (started) => {
        span = started
        return call.send(quoteFor(held), held)
      }),
    outcome: (exit, held) =>
      Effect.flatMap(call.closing, ({ ending, usage, actionId, broke = false }) =>
        Effect.map(outcomeOf(quoteFor(held), ending), (outcome) =>
          outcome.status === "released"
            ? outcome
            : merged(outcome, { actionId, usage: { provider: order.product.provider, ...outcome.usage, ...usage } }),
        ).pipe(Effect.tap((outcome) => span && endModelSpan(span, outcome, broke || Exit.isFailure(exit)))),
      ),
  }).pipe(
    Effect.mapError((error) =>
      error instanceof NotHeld
        ? new CallRefused({ decision: error.decision, quote: quoteFor(error.decision) })
        : (error as Exclude<typeof error, NotHeld>),
    ),
  )
}

export const callModel = Effect.fnUntraced(function* <A, E, R>(agent: ApiKey, call: ModelCall<A, E, R>) {
  const moment = yield* observe({ keyId: agent.id, hopeful: true })
  const { recalled, settings } = moment.standing
  if (!recalled) return yield* callAsQuoted(agent, call, yield* quoteAt(moment, agent, call.order))

  const deadlineMs = (yield* Clock.currentTimeMillis) + PATIENCE_MS
  const afresh = () =>
    Effect.flatMap(Effect.zip(quote(agent, call.order), Clock.currentTimeMillis), ([whole, nowMs]) =>
      callAsQuoted(agent, call, whole, undefined, deadlineMs - nowMs),
    )
  const quoted = yield* quoteOf(yield* pricedBy(moment), call.order)
  // Only a hold checks what was recalled. A refusal or a warning comes from a fresh read.
  if (
    quoted._tag === "Left" ||
    quoted.right.heldMicros > MAX_AMOUNT_MICROS ||
    quoted.right.tariff.sibling !== undefined
  )
    return yield* afresh()
  return yield* Effect.catchIf(
    callAsQuoted(agent, call, quoted.right, settings),
    (error) => error instanceof Reprice,
    afresh,
  )
})
