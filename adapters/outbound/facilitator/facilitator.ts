import * as Effect from "effect/Effect"
import { isRecord } from "../../../ports/model/fields.ts"
import {
  Facilitator,
  type FacilitatorAnswer,
  type FacilitatorRequest,
  FacilitatorUnavailable,
} from "../../../ports/payments.ts"

/** Codes, addresses and hashes pass. Free text does not: it could quote the signature. */
const token = (value: unknown) => (typeof value === "string" && /^[\w.:-]{1,100}$/.test(value) ? value : null)

export const httpFacilitator = (url: string) => {
  const post = (
    path: string,
    request: FacilitatorRequest,
    [flag, reason]: readonly [string, string],
    headers: Record<string, string> = {},
  ) =>
    Effect.tryPromise({
      try: async (signal): Promise<FacilitatorAnswer> => {
        const body = JSON.stringify({ x402Version: 2, ...request })
        const response = await fetch(url + path, {
          method: "POST",
          headers: { "content-type": "application/json", ...headers },
          body,
          signal,
        })
        const reply: unknown = await response.json()
        if (response.status >= 500 || !isRecord(reply)) throw new Error("no verdict")
        return {
          ok: reply[flag] === true,
          reason: token(reply[reason]),
          payer: token(reply.payer),
          transaction: token(reply.transaction),
          network: token(reply.network),
        }
      },
      catch: () => new FacilitatorUnavailable(),
    }).pipe(Effect.tapError(() => Effect.logWarning(`the facilitator gave no verdict on ${path}`)))
  return Facilitator.of({
    verify: (request) => post("/verify", request, ["isValid", "invalidReason"]),
    settle: (request, idempotencyKey) =>
      post("/settle", request, ["success", "errorReason"], { "idempotency-key": idempotencyKey }),
  })
}
