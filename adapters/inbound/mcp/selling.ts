import * as Either from "effect/Either"
import * as Encoding from "effect/Encoding"
import { isRecord, type JsonObject, nestsWithin } from "../../../ports/model/fields.ts"
import { PAYMENT_META, RECEIPT_META } from "../../wire/x402.ts"
import type { Incoming } from "../http/message.ts"
import { proOffer } from "../http/overage.ts"
import { CODE, RpcError } from "./json-rpc.ts"
import type { Answer } from "./protocol.ts"
import type { Outcome } from "./tool.ts"

type Rest = NonNullable<Outcome["rest"]>

/** As its header would carry it. */
export const paymentIn = (meta: JsonObject): string | undefined => {
  const payment = meta[PAYMENT_META]
  if (typeof payment === "string") return payment
  return isRecord(payment) && nestsWithin(payment, 20) ? JSON.stringify(payment) : undefined
}

const decoded = (header: string | undefined): JsonObject | undefined =>
  header === undefined ? undefined : JSON.parse(Either.getOrThrow(Encoding.decodeBase64String(header)))

/** A REST route's refusal, with its status and headers. */
export const errorOf = ({ status, headers, body }: Rest, origin: string) => {
  const data = JSON.parse(body)
  if (status !== 402) return new RpcError({ code: CODE.internal, message: data.error.message, data, status, headers })
  const message = `Payment is needed for this score.${"waitlist_url" in data ? ` ${proOffer(origin)}` : ""}`
  return new RpcError({ code: CODE.paymentRequired, message, data, status, headers })
}

/** No demand suits both a paying `fetch`, which needs HTTP 402, and a client that reads results. So the URL chooses. */
const wantsInBand = ({ search }: Incoming) => new URLSearchParams(search).get("x402")?.trim().toLowerCase() === "inband"

/** A tool's outcome, with any demand for payment in the caller's form, and any receipt in both. */
export const answerOf = ({ result, rest }: Outcome, incoming: Incoming): Either.Either<Answer, RpcError> => {
  if (rest === undefined) return Either.right({ result: { ...result } })
  if (rest.status >= 500 || (rest.status === 402 && !wantsInBand(incoming)))
    return Either.left(errorOf(rest, incoming.origin))
  const { "PAYMENT-REQUIRED": demand, ...headers } = rest.headers
  const [challenge, receipt] = [decoded(demand), decoded(headers["PAYMENT-RESPONSE"])]
  return Either.right({
    headers,
    result: {
      ...result,
      ...(challenge && { structuredContent: challenge, content: [{ type: "text", text: JSON.stringify(challenge) }] }),
      ...(receipt && { _meta: { [RECEIPT_META]: receipt } }),
    },
  })
}
