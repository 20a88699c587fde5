import type { LocalAccount } from "viem"
import { guardedAccount } from "./account.ts"
import { makeOpenPayments, type Reconciled } from "./open-payments.ts"
import { type GuardOptions, settingsOf } from "./options.ts"
import { type PayingFetch, payingFetch } from "./paying-fetch.ts"

export interface GuardedWallet {
  /** A `fetch` that pays the x402 challenges which the gate approves. */
  readonly fetch: PayingFetch
  /** For other x402 clients. It signs only payments, each under a hold. */
  readonly account: LocalAccount
  /** Asks the chain about open payments now, as happens every 30 seconds while there are any. */
  readonly reconcile: () => Promise<Reconciled>
}

/** Puts the gate in front of an account. Throws a `TypeError` that names any bad option. */
export const guardWallet = (options: GuardOptions): GuardedWallet => {
  const settings = settingsOf(options)
  const open = makeOpenPayments(settings.gate, settings.rpcUrls, settings.store ?? new Map())
  if (settings.store !== undefined) open.reconcileLater()
  return { fetch: payingFetch(settings, open), account: guardedAccount(settings, open), reconcile: open.reconcile }
}
