import type { Hex, LocalAccount } from "viem"
import { toAccount } from "viem/accounts"
import { notSignable } from "./denial.ts"
import type { OpenPayment, OpenPayments } from "./open-payments.ts"
import type { Settings } from "./options.ts"
import { reserve } from "./reserve.ts"
import { checkDeadline, readSignable, type Signable, servesPayment } from "./typed-data.ts"

export const UNRESERVED_ALLOWANCE = "An allowance is signed only once for each held Permit2 payment, and for no more."

/** The one way in which a payment gets signed: under a hold, with its nonce and deadline on record first. */
export const signHeld = async (settings: Settings, open: OpenPayments, spendId: string, signable: Signable) => {
  checkDeadline(signable, settings.maxLifetimeSeconds)
  const payment: OpenPayment = {
    spendId,
    closing: null,
    signed: {
      kind: signable.kind === "permit2" ? "permit2" : "eip3009",
      network: signable.asset.network,
      asset: signable.asset.address,
      from: settings.payer,
      to: signable.payee,
      value: String(signable.amountAtomic),
      nonce: signable.nonce,
      validBefore: signable.deadline,
      knownUnusedAtMs: Date.now(),
      ...(signable.upto && { upto: { decimals: signable.asset.decimals } }),
    },
  }
  await open.record(payment)
  return { payment, signature: await settings.account.signTypedData(signable.typedData) }
}

/** Built afresh, never spread from the real account: its raw `sign` could make any payment's signature. */
export const guardedAccount = (settings: Settings, open: OpenPayments): LocalAccount => {
  const { account, unguarded } = settings
  /** Permit2 payments that may still be given their one allowance. */
  let permits: ReadonlyArray<Signable> = []

  const signAllowance = (allowance: Signable) => {
    const served = permits.find((payment) => servesPayment(allowance, payment))
    if (served === undefined) throw notSignable(UNRESERVED_ALLOWANCE)
    permits = permits.filter((payment) => payment !== served)
    return account.signTypedData(allowance.typedData)
  }

  const signTypedData = async (input: unknown): Promise<Hex> => {
    const signable = readSignable(input, settings)
    if (signable.kind === "allowance") return signAllowance(signable)
    // The caller has fixed the deadline, so an approval that came later than that could not be used.
    const waitMs = Math.min(settings.waitMs, signable.deadline * 1000 - Date.now())
    const { spendId } = await reserve(settings, { terms: signable, merchant: signable.payee, waitMs })
    const { payment, signature } = await signHeld(settings, open, spendId, signable).catch(async (error) => {
      await open.releaseUnsigned(spendId)
      throw error
    })
    if (signable.kind === "permit2")
      permits = [...permits.filter(({ deadline }) => deadline * 1000 > Date.now()), signable]
    await open.leave(payment)
    return signature
  }

  const refuse = (method: string) => () =>
    Promise.reject(
      notSignable(`The guarded account refuses ${method}, which could move money that the gate never sees.`),
    )

  const signMessage: LocalAccount["signMessage"] = (message) => account.signMessage(message)
  const signTransaction: LocalAccount["signTransaction"] = (transaction, options) =>
    account.signTransaction(transaction, options)

  return toAccount({
    address: account.address,
    signTypedData,
    signMessage: unguarded.includes("signMessage") ? signMessage : refuse("signMessage"),
    signTransaction: unguarded.includes("signTransaction") ? signTransaction : refuse("signTransaction"),
  })
}
