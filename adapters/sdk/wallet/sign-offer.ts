import { x402Client, x402HTTPClient } from "@x402/core/client"
import type { Network, PaymentRequired, PaymentRequirements } from "@x402/core/types"
import { type ClientEvmSigner, ExactEvmScheme, UptoEvmScheme } from "@x402/evm"
import { ExactEvmSchemeV1 } from "@x402/evm/v1"
import { readContract } from "viem/actions"
import { isRecord } from "../../../ports/model/fields.ts"
import { connect, describeFailure } from "../../wire/evm/node.ts"
import { signHeld, UNRESERVED_ALLOWANCE } from "./account.ts"
import { sameTerms } from "./assets.ts"
import type { Offer } from "./challenge.ts"
import { notSignable } from "./denial.ts"
import type { OpenPayment, OpenPayments } from "./open-payments.ts"
import type { Settings } from "./options.ts"
import { readSignable, type Signable, servesPayment } from "./typed-data.ts"

export interface SignedOffer {
  /** The payment, in the two forms that it can be sent in. */
  readonly headers: Readonly<Record<string, string>>
  readonly payload: object
  readonly payment: OpenPayment
  readonly expiresAtMs: number
}

/** Lets the official client see whether a Permit2 payment needs an allowance. */
const contractReader = (rpcUrl: string, network: string): ClientEvmSigner["readContract"] => {
  return (call) =>
    connect({ rpcUrl, network })
      .then((client) => readContract(client, call))
      .catch((error) => {
        throw notSignable(`${network} could not be read: ${describeFailure(error)}.`)
      })
}

/**
 * The official client builds the payment, with a signer that is good for the held terms, once. It has no `signTransaction`,
 * through which a seller could get an unlimited approval.
 */
export const signOffer = async (
  settings: Settings,
  open: OpenPayments,
  spendId: string,
  offer: Offer,
): Promise<SignedOffer> => {
  const { network, name, version } = offer.asset
  const rpcUrl = settings.rpcUrls[network]
  const signed: Array<Signable> = []
  let payment: OpenPayment | undefined
  const signer: ClientEvmSigner = {
    address: settings.account.address,
    readContract: rpcUrl === undefined ? undefined : contractReader(rpcUrl, network),
    signTypedData: async (input) => {
      const signable = readSignable(input, settings)
      const [first = signable, second] = signed
      signed.push(signable)
      if (signable.kind === "allowance") {
        if (second !== undefined || !servesPayment(signable, first)) throw notSignable(UNRESERVED_ALLOWANCE)
        return settings.account.signTypedData(signable.typedData)
      }
      if (first !== signable || !sameTerms(signable, offer))
        throw notSignable("The payment is not the one that was held.")
      const held = await signHeld(settings, open, spendId, signable)
      payment = held.payment
      return held.signature
    },
  }

  const client = new x402Client().setSpendControls(false)
  const named = offer.raw.network as Network
  if (offer.version === 1) client.registerV1(named, new ExactEvmSchemeV1(signer))
  else client.register(named, offer.scheme === "upto" ? new UptoEvmScheme(signer) : new ExactEvmScheme(signer))
  const ours = {
    ...offer.raw,
    maxTimeoutSeconds: Math.min(offer.timeoutSeconds, settings.maxLifetimeSeconds),
    extra: { ...(isRecord(offer.raw.extra) && offer.raw.extra), name, version },
  }
  const payload = await client.createPaymentPayload({
    ...offer.challenge,
    accepts: [ours],
  } as unknown as PaymentRequired)
  if (payment?.signed == null) throw notSignable("The x402 client asked for no payment signature.")
  // A seller recognises its offer only word for word.
  const echoed = offer.version === 1 ? payload : { ...payload, accepted: offer.raw as PaymentRequirements }
  const headers = new x402HTTPClient(client).encodePaymentSignatureHeader(echoed)
  return { headers, payload: echoed, payment, expiresAtMs: payment.signed.validBefore * 1000 }
}
