import * as Encoding from "effect/Encoding"
import { isoTime } from "../../../core/ledger/time.ts"
import type { Quota } from "../../../core/scoring/public/quota.ts"
import type { Unpaid } from "../../../core/scoring/public/score.ts"
import { requirementOf } from "../../../core/x402/payment.ts"
import type { PaymentTerms } from "../../../ports/deployment.ts"
import { errorBody } from "../../wire/common.ts"
import { presentShortQuota } from "../../wire/score.ts"
import { json } from "./message.ts"

export const quotaHeaders = ({ limit, used, resetsAtMs }: Quota): Record<string, string> =>
  limit === null
    ? {}
    : {
        "X-SpendGate-Quota-Limit": String(limit),
        "X-SpendGate-Quota-Remaining": String(Math.max(0, limit - used)),
        "X-SpendGate-Quota-Reset": isoTime(resetsAtMs),
      }

export const base64Json = (value: unknown) => Encoding.encodeBase64(JSON.stringify(value))

export const PAID_RESOURCE = "One risk score for a spend, past the free daily allowance."

export const proOffer = (origin: string) => `A Pro plan at $19 a month is proposed; its waitlist is at ${origin}/pro.`

export const unpaidReply = ({ refusal, quota }: Unpaid, terms: PaymentTerms, origin: string) => {
  const headers = quotaHeaders(quota)
  const waitlist = { waitlist_url: `${origin}/pro` }
  if (refusal.kind === "replay") {
    return json(
      402,
      errorBody({ code: "payment_replay", message: "This payment has been used for another request. Sign a new one." }),
    )
  }
  if (refusal.kind === "unsettled") {
    const message =
      "It is not yet known whether the payment settled. Send this same payment again; do not sign another."
    return json(502, errorBody({ code: "facilitator_error", message }), { ...headers, "Retry-After": "2" })
  }
  if (terms.payTo === null) {
    const message = `Today's free scores are used up, and this deployment takes no payments. ${proOffer(origin)}`
    return json(
      402,
      { ...errorBody({ code: "payment_not_configured", message }), quota: presentShortQuota(quota), ...waitlist },
      headers,
    )
  }
  const challenge = {
    x402Version: 2,
    error: refusal.problem ?? "Today's free scores are used up. Pay for this one with a PAYMENT-SIGNATURE header.",
    resource: {
      url: `${origin}/v1/score`,
      description: PAID_RESOURCE,
      mimeType: "application/json",
      serviceName: "SpendGate",
    },
    accepts: [requirementOf(terms, terms.payTo)],
    extensions: {},
  }
  const challenged = { ...headers, "PAYMENT-REQUIRED": base64Json(challenge) }
  if (refusal.kind === "unverified") {
    return json(
      502,
      errorBody({
        code: "facilitator_error",
        message: "The payment could not be verified, and was not taken. Try again.",
      }),
      challenged,
    )
  }
  return json(
    402,
    { ...challenge, quota: presentShortQuota(quota), ...(refusal.kind === "missing" && waitlist) },
    challenged,
  )
}
