import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Fiber from "effect/Fiber"
import { inBackground } from "../../ports/background.ts"
import { Chain } from "../../ports/chain.ts"
import { Deployment, type PaymentTerms } from "../../ports/deployment.ts"
import {
  Facilitator,
  type FacilitatorAnswer,
  type PaymentReceipt,
  type PaymentRecord,
  Payments,
} from "../../ports/payments.ts"
import type { QuotaKey, QuotaUse } from "../../ports/quotas.ts"
import { digestOf, sha256 } from "../ledger/digest.ts"
import { faultOf, type Payment, requirementOf } from "./payment.ts"

/**
 * Why a purchase did not go through.
 * `missing` and `refused` invite a signature. `unsettled` must not: the first one may already have moved the money.
 */
export class PaymentRefused extends Data.TaggedError("PaymentRefused")<{
  readonly kind: "not_configured" | "missing" | "refused" | "replay" | "unverified" | "unsettled"
  readonly problem?: string
}> {}

export interface Order {
  readonly payment: Payment | null
  /** What is being bought. Only an equal order gets the stored result again. */
  readonly goods: unknown
  readonly keyId: string | null
  readonly counter: QuotaKey
}

export interface Purchase {
  readonly result: string
  readonly receipt: PaymentReceipt
  readonly replayed: boolean
  /** Null when no counter was touched. */
  readonly use: QuotaUse | null
}

export interface Found {
  readonly record: PaymentRecord
  readonly matches: boolean
}

const FACILITATOR_TIMEOUT_MS = 12_000
/** The caller is answered at the timeout, but a late answer is still worth recording. Workers allow 30 s for that. */
const LATE_ANSWER_MS = 35_000

const scopeOf = (terms: PaymentTerms, payment: Payment) =>
  [terms.network, terms.asset, payment.from].join(" ").toLowerCase()

/** Nonces and signatures become public on chain, so neither alone entitles anyone to a stored result. */
const bindingOf = ({ signature, from, to, value, validAfter, validBefore, nonce, identifier }: Payment, order: Order) =>
  digestOf([signature, from, to, value, validAfter, validBefore, nonce, identifier, order.goods, order.keyId])

export const findPurchase = Effect.fnUntraced(function* (order: Order) {
  const { payment } = order
  if (payment === null || payment.nonce === "" || payment.nonce.length > 200) return null
  const scope = scopeOf((yield* Deployment).payment, payment)
  const records = yield* (yield* Payments).withNonce(payment.nonce)
  const record = records.find((each) => payment.from === "" || each.scope === scope)
  if (record === undefined) return null
  const found: Found = {
    record,
    matches: record.result !== null && record.binding === (yield* bindingOf(payment, order)),
  }
  return found
})

/** After these, a transfer may be on its way, or may have been made. */
const INCONCLUSIVE =
  /settlement_pending|nonce_already_used|transaction_(simulation_)?failed|failed_to_verify|unexpected_/

const isFinalRefusal = ({ reason, transaction }: FacilitatorAnswer) =>
  transaction === null && !INCONCLUSIVE.test(reason ?? "")

const refused = (stage: string, reason: string | null) =>
  new PaymentRefused({
    kind: "refused",
    problem: `The facilitator could not ${stage} the payment: ${reason ?? "no reason given"}.`,
  })

/** One attempt to settle a claimed payment. Sending the same authorization again cannot move the funds twice. */
const attemptSettle = Effect.fnUntraced(function* (
  order: Order,
  payment: Payment,
  record: PaymentRecord,
  result: string,
) {
  const { payment: terms } = yield* Deployment
  const payments = yield* Payments
  const request = { paymentPayload: payment.raw, paymentRequirements: requirementOf(terms, terms.payTo ?? payment.to) }
  const answer = yield* (yield* Facilitator).settle(request, yield* sha256(`${record.scope} ${record.nonce}`)).pipe(
    Effect.timeout(LATE_ANSWER_MS),
    Effect.orElseSucceed(() => null),
  )
  const confirm = (transaction: string) => {
    const receipt = { transaction, payer: answer?.payer ?? record.payer, network: answer?.network ?? terms.network }
    return Effect.map(
      payments.confirm(record, receipt, order.counter),
      (use): Purchase => ({ result, receipt, use, replayed: false }),
    )
  }
  if (answer?.ok) return yield* confirm(answer.transaction ?? "")
  // A refusal of a later attempt says nothing about what an earlier one did. Only the chain can.
  if (answer === null || record.attempts > 1 || !isFinalRefusal(answer)) {
    const { from, to, value, nonce } = payment
    const authorization = {
      asset: terms.asset,
      from,
      to,
      value,
      nonce,
      // A deadline that cannot be read must never count as passed.
      validBefore: /^\d+$/.test(payment.validBefore) ? Number(payment.validBefore) : Infinity,
      knownUnusedAtMs: record.createdAtMs,
    }
    const fate = yield* (yield* Chain).fateOf(authorization)
    if (fate.is === "paid") return yield* confirm(fate.transaction)
    if (fate.is === "unknown")
      return yield* Effect.zipRight(payments.suspend(record), new PaymentRefused({ kind: "unsettled" }))
  }
  return yield* Effect.zipRight(payments.abandon(record), refused("settle", answer?.reason ?? "it expired unused"))
})

/** Settling goes on if the caller disconnects. */
const settle = (order: Order, payment: Payment, record: PaymentRecord, result: string) =>
  Effect.flatMap(inBackground(attemptSettle(order, payment, record, result)), (fiber) =>
    Effect.timeoutFail(Fiber.join(fiber), {
      duration: FACILITATOR_TIMEOUT_MS,
      onTimeout: () => new PaymentRefused({ kind: "unsettled" }),
    }),
  )

/** For a payment on record: replays it, waits for the request that is settling it, or takes over from one that stopped. */
export const resume = Effect.fnUntraced(function* (order: Order, first: Found | null) {
  const payments = yield* Payments
  const { payment } = order
  const firstAttempt = first?.record.attempts
  let found = first
  for (let pauseMs = 25; found !== null && payment !== null; pauseMs = Math.min(pauseMs * 1.6, 1000)) {
    const { record, matches } = found
    const { result, receipt } = record
    if (!matches || result === null) return yield* new PaymentRefused({ kind: "replay" })
    if (receipt !== null) return { result, receipt, replayed: true, use: null } satisfies Purchase
    const nowMs = yield* Clock.currentTimeMillis
    if (nowMs >= record.busyUntilMs) {
      // Whoever waited on an attempt that came to nothing leaves the next one to a fresh request.
      if (found !== first) break
      const next = { ...record, attempts: record.attempts + 1, busyUntilMs: nowMs + FACILITATOR_TIMEOUT_MS }
      if (yield* payments.claim(next)) return yield* settle(order, payment, next, result)
    } else if (record.attempts > (firstAttempt ?? 0) + 1) break
    yield* Effect.sleep(pauseMs)
    found = yield* findPurchase(order)
  }
  return yield* new PaymentRefused({ kind: "unsettled" })
})

/** Verify, produce the result, claim the nonce with it, settle. The result is revealed only once the money has moved. */
export const purchase = Effect.fnUntraced(function* (order: Order, produce: Effect.Effect<string>) {
  const { payment: terms } = yield* Deployment
  const { payment } = order
  if (terms.payTo === null) return yield* new PaymentRefused({ kind: "not_configured" })
  if (payment === null) return yield* new PaymentRefused({ kind: "missing" })
  const paymentRequirements = requirementOf(terms, terms.payTo)
  const problem = faultOf(payment, paymentRequirements)
  if (problem !== null) return yield* new PaymentRefused({ kind: "refused", problem })

  const verified = yield* (yield* Facilitator)
    .verify({ paymentPayload: payment.raw, paymentRequirements })
    .pipe(Effect.timeout(FACILITATOR_TIMEOUT_MS), Effect.either)
  if (Either.isLeft(verified) || !verified.right.ok) {
    // A copy of this payment may have been settled meanwhile, which is one reason for it to fail now.
    const copy = yield* findPurchase(order)
    if (copy !== null) return yield* resume(order, copy)
    return yield* Either.isLeft(verified)
      ? new PaymentRefused({ kind: "unverified" })
      : refused("verify", verified.right.reason)
  }

  const result = yield* produce
  const nowMs = yield* Clock.currentTimeMillis
  const record: PaymentRecord = {
    nonce: payment.nonce,
    scope: scopeOf(terms, payment),
    binding: yield* bindingOf(payment, order),
    attempts: 1,
    busyUntilMs: nowMs + FACILITATOR_TIMEOUT_MS,
    payer: verified.right.payer ?? payment.payer,
    receipt: null,
    result,
    createdAtMs: nowMs,
  }
  const claimed = yield* (yield* Payments).claim(record)
  return yield* claimed ? settle(order, payment, record, result) : resume(order, yield* findPurchase(order))
})
