import { decodePaymentResponseHeader } from "@x402/core/http"
import * as Either from "effect/Either"
import { sha256 } from "viem"
import { sameTerms } from "./assets.ts"
import { type Offer, readChallenge } from "./challenge.ts"
import { PaymentDenied } from "./denial.ts"
import type { OpenPayments } from "./open-payments.ts"
import type { Settings } from "./options.ts"
import { pause } from "./pause.ts"
import { reserve } from "./reserve.ts"
import { type SignedOffer, signOffer } from "./sign-offer.ts"

export type PayingFetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>

const TRIES = 3
const MAX_RETRY_AFTER_SECONDS = 30
/** A seller may still owe the answer to a payment that has expired since it was settled. */
const KEEP_EXPIRED_MS = 3_600_000

/** A request that can be sent more than once. */
const repeatable = async (settings: Settings, input: Parameters<PayingFetch>[0], init?: RequestInit) => {
  const request = new Request(input, init)
  const { url, method, redirect } = request
  const bytes = new Uint8Array(await request.arrayBuffer())
  // Node 20 cannot follow a 307 with a body given as bytes.
  const body = request.body === null ? undefined : new Blob([bytes])
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined)
  return {
    url,
    signal,
    alreadyPays: request.headers.has("payment-signature") || request.headers.has("x-payment"),
    identity: () => `${method} ${url} ${sha256(bytes)}`,
    send: (extra: SignedOffer["headers"] = {}) => {
      const headers = new Headers([...request.headers, ...Object.entries(extra)])
      return settings.fetch(url, { ...init, method, headers, body, redirect, signal })
    },
  }
}

type Repeatable = Awaited<ReturnType<typeof repeatable>>

/** The address that made the demand, never the one that it claims. Queries often carry secrets, so they stay out of the ledger. */
const merchantAt = (response: Response, request: Repeatable) => {
  const { origin, pathname } = new URL(response.url || request.url)
  return (origin + pathname).slice(0, 2048)
}

const hasReceipt = ({ headers }: Response) => {
  const header = headers.get("payment-response") ?? headers.get("x-payment-response")
  return header !== null && Either.getOrNull(Either.try(() => decodePaymentResponseHeader(header).success)) === true
}

const retryAfterMs = ({ status, headers }: Response) => {
  const seconds = Number(headers.get("retry-after")?.match(/^\d+$/)?.[0])
  return (status === 429 || status >= 500) && seconds <= MAX_RETRY_AFTER_SECONDS ? seconds * 1000 : null
}

export const payingFetch = (settings: Settings, open: OpenPayments): PayingFetch => {
  /** Payments that got no answer, by the request that they were for. Repeating that request must not sign another. */
  const unanswered = new Map<SignedOffer, string>()

  const takeUnanswered = (request: Repeatable) => {
    const identity = unanswered.size === 0 ? null : request.identity()
    for (const [signed, paidFor] of unanswered) {
      const stale = Date.now() > signed.expiresAtMs + KEEP_EXPIRED_MS
      if (stale || paidFor === identity) unanswered.delete(signed)
      if (!stale && paidFor === identity) return signed
    }
    return null
  }

  /** From here on the signature is out, and nothing that the seller says or fails to say can release its hold. */
  const deliver = async (request: Repeatable, signed: SignedOffer): Promise<Response> => {
    const live = Date.now() < signed.expiresAtMs
    let [paid, answered] = [false, false]
    try {
      for (let tries = 1; ; tries++) {
        const response = await request.send(signed.headers).catch((error) => {
          if (tries === TRIES || request.signal?.aborted) throw error
          return null
        })
        paid ||= response !== null && hasReceipt(response)
        const pauseMs = response === null ? 250 * tries : retryAfterMs(response)
        if (response !== null && (pauseMs === null || tries === TRIES)) {
          answered = response.status < (paid ? 500 : 400)
          return response
        }
        await response?.body?.cancel()
        await pause(pauseMs ?? 0, request.signal)
      }
    } finally {
      if (live && !answered) unanswered.set(signed, request.identity())
      await (paid ? open.capture(signed.payment) : open.leave(signed.payment))
    }
  }

  /** A human may take minutes. Their approval is for the terms that they saw, so those must still be on offer. */
  const confirmOffer = async (request: Repeatable, approved: Offer, merchant: string) => {
    const response = await request.send()
    const offers = await readChallenge(response, settings.assets)
    if (offers instanceof Response) return offers
    const offer = offers.find((each) => sameTerms(each, approved))
    if (offer !== undefined && merchantAt(response, request) === merchant) return offer
    throw new PaymentDenied("challenge_changed", [
      "The seller changed its price, payee, asset or address while the payment waited for approval.",
    ])
  }

  const sign = async (request: Repeatable, first: Offer, merchant: string) => {
    const { signal } = request
    const { spendId, waited } = await reserve(settings, { terms: first, merchant, waitMs: settings.waitMs, signal })
    let signed: SignedOffer | undefined
    try {
      const offer = waited ? await confirmOffer(request, first, merchant) : first
      if (offer instanceof Response) return offer
      const made = await signOffer(settings, open, spendId, offer)
      signal?.throwIfAborted()
      signed = made
      return signed
    } finally {
      if (signed === undefined) await open.releaseUnsigned(spendId)
    }
  }

  return async (input, init) => {
    const request = await repeatable(settings, input, init)
    const response = await request.send()
    if (request.alreadyPays) return response
    const offers = await readChallenge(response, settings.assets)
    if (offers instanceof Response) return offers

    const earlier = takeUnanswered(request)
    if (earlier !== null) {
      const expired = Date.now() >= earlier.expiresAtMs
      const answer = await deliver(request, earlier)
      if (!expired || answer.status !== 402) return answer
      await answer.body?.cancel()
    }
    const signed = await sign(request, offers[0], merchantAt(response, request))
    return signed instanceof Response ? signed : deliver(request, signed)
  }
}
