import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type { StorageUnavailable } from "./model/errors.ts"
import type { JsonObject } from "./model/fields.ts"
import type { QuotaKey, QuotaUse } from "./quotas.ts"

export interface PaymentReceipt {
  readonly payer: string | null
  readonly transaction: string
  readonly network: string
}

/** One x402 payment for one score, from the moment that we set out to settle it. It holds no signature. */
export interface PaymentRecord {
  readonly nonce: string
  /** Network, asset and payer. With the nonce it identifies the payment. */
  readonly scope: string
  /** A digest of the signed payment, the spend and the caller's key. Only the same three get the result again. */
  readonly binding: string
  /** How many times settling has begun. */
  readonly attempts: number
  /** Until then, another request is settling it. */
  readonly busyUntilMs: number
  readonly payer: string | null
  /** Null until the payment is known to have been made. */
  readonly receipt: PaymentReceipt | null
  /** The score that was paid for, as JSON; null once expired. */
  readonly result: string | null
  readonly createdAtMs: number
}

type Stored<A> = Effect.Effect<A, StorageUnavailable>

export class Payments extends Context.Tag("spendgate/Payments")<
  Payments,
  {
    readonly withNonce: (nonce: string) => Stored<ReadonlyArray<PaymentRecord>>
    /** Stores attempt 1 if there is no record, or attempt n over an unpaid attempt n − 1. False if another got there first. */
    readonly claim: (record: PaymentRecord) => Stored<boolean>
    /** Records the receipt and counts one paid score, both only the first time. Returns the use after that. */
    readonly confirm: (record: PaymentRecord, receipt: PaymentReceipt, quota: QuotaKey) => Stored<QuotaUse>
    /** These two do nothing if the record has since been paid or claimed again. */
    readonly suspend: (record: PaymentRecord) => Stored<void>
    readonly abandon: (record: PaymentRecord) => Stored<void>
    /** The nonces stay on record. */
    readonly expireResults: (beforeMs: number) => Stored<void>
  }
>() {}

/** Unreachable, too slow, a 5xx, or a reply that is no JSON object. After a settle, the money may have moved. */
export class FacilitatorUnavailable extends Data.TaggedError("FacilitatorUnavailable") {}

export interface FacilitatorAnswer {
  readonly ok: boolean
  /** A code, never the facilitator's free text. */
  readonly reason: string | null
  readonly payer: string | null
  readonly transaction: string | null
  readonly network: string | null
}

export interface FacilitatorRequest {
  readonly paymentPayload: JsonObject
  readonly paymentRequirements: JsonObject
}

export class Facilitator extends Context.Tag("spendgate/Facilitator")<
  Facilitator,
  {
    readonly verify: (request: FacilitatorRequest) => Effect.Effect<FacilitatorAnswer, FacilitatorUnavailable>
    readonly settle: (
      request: FacilitatorRequest,
      idempotencyKey: string,
    ) => Effect.Effect<FacilitatorAnswer, FacilitatorUnavailable>
  }
>() {}
