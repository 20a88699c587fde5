import * as Either from "effect/Either"
import * as Encoding from "effect/Encoding"
import type { PaymentTerms } from "../../ports/deployment.ts"
import { isRecord, type JsonObject, nestsWithin } from "../../ports/model/fields.ts"

export const requirementOf = (terms: PaymentTerms, payTo: string) => ({
  scheme: "exact",
  network: terms.network,
  amount: terms.priceAtomic,
  asset: terms.asset,
  payTo,
  maxTimeoutSeconds: 60,
  extra: { name: terms.assetName, version: terms.assetVersion },
})

/** The price in dollars, with no trailing zeros. */
export const priceUsd = ({ priceAtomic }: PaymentTerms): string =>
  priceAtomic
    .padStart(7, "0")
    .replace(/\d{6}$/, ".$&")
    .replace(/\.?0*$/, "")

/** A payment as the buyer sent it. Nothing in it has been checked: a field of the wrong type reads as empty. */
export interface Payment {
  readonly raw: JsonObject
  readonly accepted: JsonObject | null
  /** `from`, as it was spelled. */
  readonly payer: string | null
  readonly signature: string
  readonly from: string
  readonly to: string
  readonly value: string
  readonly validAfter: string
  readonly validBefore: string
  readonly nonce: string
  /** From the payment-identifier extension. Unlike the rest, it never becomes public on chain. */
  readonly identifier: string
}

const record = (value: unknown): JsonObject => (isRecord(value) ? value : {})

/** The case of hex digits does not change a signature's validity, so it must not make a payment look new. */
const lower = (value: unknown) => (typeof value === "string" ? value.toLowerCase() : "")

export const readPayment = (header: string | undefined): Payment | null => {
  if (header === undefined) return null
  const text = header.trim()
  const json = text.startsWith("{") ? text : Either.getOrElse(Encoding.decodeBase64String(text), () => "")
  const raw: unknown = Either.getOrNull(Either.try(() => JSON.parse(json)))
  if (!isRecord(raw) || !nestsWithin(raw, 20)) return null
  const payload = record(raw.payload)
  const authorization = record(payload.authorization)
  return {
    raw,
    accepted: isRecord(raw.accepted) ? raw.accepted : null,
    payer: typeof authorization.from === "string" ? authorization.from : null,
    signature: lower(payload.signature),
    from: lower(authorization.from),
    to: lower(authorization.to),
    value: lower(authorization.value),
    validAfter: lower(authorization.validAfter),
    validBefore: lower(authorization.validBefore),
    nonce: lower(authorization.nonce),
    identifier: lower(record(record(record(raw.extensions)["payment-identifier"]).info).id),
  }
}

/** What is wrong with a payment, short of its validity window and its cryptography, which the facilitator judges. */
export const faultOf = (payment: Payment, ours: ReturnType<typeof requirementOf>): string | null => {
  const { accepted } = payment
  if (payment.raw.x402Version !== 2) return "x402Version must be 2."
  if (accepted === null) return "The payment has no accepted requirement."
  const differing =
    (["scheme", "network", "amount"] as const).find((name) => accepted[name] !== ours[name]) ??
    (["asset", "payTo"] as const).find((name) => lower(accepted[name]) !== lower(ours[name]))
  if (differing !== undefined) return `accepted.${differing} must be ${ours[differing]}.`
  const missing = (["from", "to", "value", "nonce"] as const).find((name) => !/^[!-~]{1,200}$/.test(payment[name]))
  if (missing !== undefined) return `authorization.${missing} must be text of 1 to 200 characters.`
  if (payment.value !== ours.amount) return `authorization.value must be exactly ${ours.amount}.`
  if (payment.to !== lower(ours.payTo)) return `authorization.to must be ${ours.payTo}.`
  return /^0x[0-9a-f]+$/.test(payment.signature) ? null : "The signature must be 0x and hex digits."
}
