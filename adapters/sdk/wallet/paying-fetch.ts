import { sameTerms } from "./assets.ts"
import { type Offers, offersIn, readChallenge } from "./challenge.ts"
import { makeCourier } from "./deliver.ts"
import { PaymentDenied } from "./denial.ts"
import type { OpenPayments } from "./open-payments.ts"
import type { Settings } from "./options.ts"
import { type Repeatable, repeatable, type Tender } from "./repeatable.ts"
import { reserve } from "./reserve.ts"
import { signOffer } from "./sign-offer.ts"
import { challengeIn, watch } from "./tool-call.ts"

export type PayingFetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>

interface Demand {
  readonly offers: Offers
  readonly merchant: string
  readonly inBand: boolean
}

/** The address that made the demand, never the one that it claims. Queries often carry secrets, so they stay out of the ledger. */
const merchantAt = (response: Response, request: Repeatable) => {
  const { origin, pathname } = new URL(response.url || request.url)
  return (origin + pathname).slice(0, 2048)
}

const discard = ({ body }: Response) => void body?.cancel().catch(() => {})

export const payingFetch = (settings: Settings, open: OpenPayments): PayingFetch => {
  const courier = makeCourier(open)

  /** Sends the request with no payment. Gives the seller's demand, or else the caller's answer. */
  const ask = async (request: Repeatable): Promise<Demand | Response> => {
    const sent = await request.send()
    if (!request.isToolCall || sent.status === 402) {
      const offers = await readChallenge(sent, settings.assets)
      return offers instanceof Response ? offers : { offers, merchant: merchantAt(sent, request), inBand: false }
    }
    const { response, answer, working } = await watch(sent)
    const challenge = working ? undefined : challengeIn(await answer)
    if (challenge === undefined) return response
    discard(response)
    return { offers: offersIn(challenge, settings.assets), merchant: merchantAt(sent, request), inBand: true }
  }

  /** A human may take minutes. Their approval is for the terms that they saw, so those must still be on offer. */
  const confirm = async (request: Repeatable, approved: Demand): Promise<Demand | Response> => {
    const demand = await ask(request)
    if (demand instanceof Response) return demand
    const offer = demand.offers.find((each) => sameTerms(each, approved.offers[0]))
    if (offer !== undefined && demand.merchant === approved.merchant) return { ...demand, offers: [offer] }
    throw new PaymentDenied("challenge_changed", [
      "The seller changed its price, payee, asset or address while the payment waited for approval.",
    ])
  }

  const sign = async (request: Repeatable, first: Demand) => {
    const { signal } = request
    const reservation = { terms: first.offers[0], merchant: first.merchant, waitMs: settings.waitMs, signal }
    const { spendId, waited } = await reserve(settings, reservation)
    let tender: Tender | undefined
    try {
      const demand = waited ? await confirm(request, first) : first
      if (demand instanceof Response) return demand
      const signed = await signOffer(settings, open, spendId, demand.offers[0])
      signal?.throwIfAborted()
      tender = { ...signed, inBand: demand.inBand }
      return tender
    } finally {
      if (tender === undefined) await open.releaseUnsigned(spendId)
    }
  }

  return async (input, init) => {
    const request = await repeatable(settings, input, init)
    if (request.alreadyPays) return request.send()
    const demand = await ask(request)
    if (demand instanceof Response) return demand

    const identity = await request.identity()
    const earlier = courier.takeUnanswered(identity)
    if (earlier !== null) {
      const expired = Date.now() >= earlier.expiresAtMs
      const { response, refused } = await courier.deliver(request, identity, earlier)
      if (!expired || !refused) return response
      discard(response)
    }
    const tender = await sign(request, demand)
    return tender instanceof Response ? tender : (await courier.deliver(request, identity, tender)).response
  }
}
