import { decodePaymentResponseHeader } from "@x402/core/http"
import * as Either from "effect/Either"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"
import type { OpenPayments } from "./open-payments.ts"
import { pause } from "./pause.ts"
import type { Repeatable, Tender } from "./repeatable.ts"
import { challengeIn, receiptIn, succeeded, watch } from "./tool-call.ts"

const TRIES = 3
const MAX_RETRY_AFTER_SECONDS = 30
/** A seller may still owe the answer to a payment that has expired since it was settled. */
const KEEP_EXPIRED_MS = 3_600_000

const successful = (receipt: unknown) => (isRecord(receipt) && receipt.success === true ? receipt : null)

const headerReceipt = ({ headers }: Response) => {
  const header = headers.get("payment-response") ?? headers.get("x-payment-response")
  return header === null ? null : successful(Either.getOrNull(Either.try(() => decodePaymentResponseHeader(header))))
}

const transactionIn = ({ transaction }: JsonObject) =>
  typeof transaction === "string" ? transaction.toLowerCase().match(/^0x[0-9a-f]{64}$/)?.[0] : undefined

const retryAfterMs = ({ status, headers }: Response) => {
  const seconds = Number(headers.get("retry-after")?.match(/^\d+$/)?.[0])
  return (status === 429 || status >= 500) && seconds <= MAX_RETRY_AFTER_SECONDS ? seconds * 1000 : null
}

/** Sends payments, and remembers those that got no answer: repeating their request must not sign another. */
export const makeCourier = (open: OpenPayments) => {
  const unanswered = new Map<Tender, string>()

  const takeUnanswered = (identity: string) => {
    for (const [tender, paidFor] of unanswered) {
      const stale = Date.now() > tender.expiresAtMs + KEEP_EXPIRED_MS
      if (stale || paidFor === identity) unanswered.delete(tender)
      if (!stale && paidFor === identity) return tender
    }
    return null
  }

  /** From here on the signature is out, and nothing that the seller says or fails to say can release its hold. */
  const deliver = async (request: Repeatable, identity: string, tender: Tender) => {
    const live = Date.now() < tender.expiresAtMs
    let receipt: JsonObject | null = null

    const send = async (): Promise<Response> => {
      for (let tries = 1; ; tries++) {
        const response = await request.send(tender).catch((error) => {
          if (tries === TRIES || request.signal?.aborted) throw error
          return null
        })
        receipt ??= response && headerReceipt(response)
        const pauseMs = response === null ? 250 * tries : retryAfterMs(response)
        if (response !== null && (pauseMs === null || tries === TRIES)) return response
        await response?.body?.cancel()
        await pause(pauseMs ?? 0, request.signal)
      }
    }

    const conclude = (answered: boolean) => {
      if (live && !answered) unanswered.set(tender, identity)
      return receipt === null ? open.leave(tender.payment) : open.capture(tender.payment, transactionIn(receipt))
    }

    const sent = await send().catch(async (error) => {
      await conclude(false)
      throw error
    })
    if (!request.isToolCall || sent.status !== 200) {
      await conclude(sent.status < (receipt === null ? 400 : 500))
      return { response: sent, refused: sent.status === 402 }
    }
    // A tool's failure comes with HTTP 200 too, so only its result tells.
    const { response, answer, working } = await watch(sent)
    const concluded = answer.then((message) => {
      receipt ??= successful(receiptIn(message))
      return conclude(receipt === null ? succeeded(message) : message !== null)
    })
    if (working) return { response, refused: false }
    await concluded
    return { response, refused: challengeIn(await answer) !== undefined }
  }

  return { takeUnanswered, deliver }
}
