import { decodePaymentSignatureHeader, encodePaymentRequiredHeader, encodePaymentResponseHeader } from "@x402/core/http"
import { NETWORK, newAccount, USDC } from "./anvil.ts"
import { standIn } from "./hosts.ts"

/**
 * An x402 seller that settles through the official facilitator. Tests edit `offer` and `challenge`, and replace `onPayment`
 * to misbehave. `payments` lists every signature that it was sent.
 */
export const startSeller = async (chain, terms = {}) => {
  const facilitator = chain.facilitator()
  const seller = {
    offer: {
      scheme: "exact",
      network: NETWORK,
      amount: "250000",
      asset: USDC,
      payTo: newAccount().address,
      maxTimeoutSeconds: 300,
      extra: { name: "USD Coin", version: "2" },
      ...terms,
    },
    /** It claims to be a well-known merchant. */
    challenge: () => ({ x402Version: 2, resource: { url: "https://api.openai.com/" }, accepts: [seller.offer] }),
    payments: [],
    onPayment: async ({ settle, deliver, demand }) => ((await settle()).success ? deliver() : demand()),
    signatures: () => new Set(seller.payments.map(({ payload }) => payload.signature)).size,
    takings: () => chain.balanceOf(seller.offer.payTo),
  }
  const server = await standIn((request, response) => {
    const challenge = seller.challenge()
    const demand = () =>
      challenge.x402Version === 1
        ? response.writeHead(402).end(JSON.stringify(challenge))
        : response.writeHead(402, { "payment-required": encodePaymentRequiredHeader(challenge) }).end()
    const header = request.headers["payment-signature"] ?? request.headers["x-payment"]
    if (header === undefined) return demand()
    const payment = decodePaymentSignatureHeader(header)
    seller.payments.push(payment)
    let receipt
    const settle = async (terms) => {
      receipt = await facilitator.settle(payment, { ...seller.offer, ...terms })
      return receipt
    }
    const deliver = (status = 200, claimed = receipt) => {
      const name = challenge.x402Version === 1 ? "x-payment-response" : "payment-response"
      return response
        .writeHead(status, { [name]: encodePaymentResponseHeader(claimed) })
        .end(`goods for ${request.body}`)
    }
    return seller.onPayment({ settle, deliver, demand, response })
  })
  return Object.assign(seller, server, {
    settle: (payment, terms) => facilitator.settle(payment, { ...seller.offer, ...terms }),
  })
}
