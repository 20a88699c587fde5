import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import { isRecord } from "../../../ports/model/fields.ts"
import {
  Facilitator,
  type FacilitatorAnswer,
  type FacilitatorRequest,
  FacilitatorUnavailable,
} from "../../../ports/payments.ts"
import { exchange, type Received } from "../http/exchange.ts"

/** Codes, addresses and hashes pass. Free text does not: it could quote the signature. */
const token = (value: unknown) => (typeof value === "string" && /^[\w.:-]{1,100}$/.test(value) ? value : null)

const STEPS = {
  verify: { flag: "isValid", reason: "invalidReason" },
  settle: { flag: "success", reason: "errorReason" },
}

type Step = keyof typeof STEPS

/** These statuses are about us or the facilitator, whatever the body says. The buyer could do nothing about them. */
const troubleIn = (status: number): string | null => {
  if ([401, 403, 407].includes(status)) return `HTTP ${status}; check FACILITATOR_API_KEY`
  if ([404, 405, 410].includes(status) || (status >= 300 && status < 400))
    return `HTTP ${status}; check FACILITATOR_URL`
  return status === 408 || status === 429 || status >= 500 ? `HTTP ${status}` : null
}

const verdictIn = (step: Step, { status, text }: Received): Either.Either<FacilitatorAnswer, string> => {
  const trouble = troubleIn(status)
  if (trouble !== null) return Either.left(trouble)
  const reply: unknown = Either.getOrNull(Either.try(() => JSON.parse(text)))
  if (!isRecord(reply)) return Either.left(`HTTP ${status}, and no JSON object`)
  const [flag, reason] = [reply[STEPS[step].flag], token(reply[STEPS[step].reason])]
  // To read this as a refusal would invite a second signature, though the first may have been settled.
  if (step === "settle" && typeof flag !== "boolean" && reason === null)
    return Either.left(`HTTP ${status}, and neither success nor errorReason`)
  return Either.right({
    ok: flag === true,
    reason,
    payer: token(reply.payer),
    transaction: token(reply.transaction),
    network: token(reply.network),
  })
}

export const httpFacilitator = (url: string, apiKey: Redacted.Redacted | null = null) => {
  const post = (step: Step, request: FacilitatorRequest, headers: Record<string, string> = {}) =>
    exchange({
      url: `${url}/${step}`,
      json: JSON.stringify({ x402Version: 2, ...request }),
      headers: { ...headers, ...(apiKey !== null && { authorization: `Bearer ${Redacted.value(apiKey)}` }) },
      redirect: apiKey === null ? "follow" : "manual",
      read: "all",
    }).pipe(
      Effect.mapError(({ code }) => code ?? "no connection"),
      Effect.flatMap((reply) => verdictIn(step, reply)),
      Effect.tapError((problem) => Effect.logWarning(`the facilitator gave no verdict on /${step} (${problem})`)),
      Effect.mapError(() => new FacilitatorUnavailable()),
    )
  return Facilitator.of({
    verify: (request) => post("verify", request),
    settle: (request, idempotencyKey) => post("settle", request, { "idempotency-key": idempotencyKey }),
  })
}
