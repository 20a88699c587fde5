import { DEV_ACCOUNTS } from "./dev-accounts.ts"

export const MAX_ALLOWED_WALLETS = 32

export type WalletReason = "dev_wallet" | "unauthorized_wallet" | "wallet_unverified"

export interface WalletCheck {
  readonly reason: WalletReason | null
  /** Null with no wallet or no list. */
  readonly allowlisted: boolean | null
}

const devWallets = new Set(DEV_ACCOUNTS.flatMap(({ addresses }) => addresses.map((address) => address.toLowerCase())))

export const isDevWallet = (address: string): boolean => devWallets.has(address)

type Wallets = ReadonlyArray<string> | null

/** A request's list can only narrow the key's stored one; otherwise an agent could authorise itself. */
export const checkWallet = (fromWallet: string | null, requested: Wallets, stored: Wallets): WalletCheck => {
  if (fromWallet === null) return { reason: null, allowlisted: null }
  const lists = [requested, stored].filter((list) => list !== null)
  const allowlisted = lists.length === 0 ? null : lists.every((list) => list.includes(fromWallet))
  if (isDevWallet(fromWallet)) return { reason: "dev_wallet", allowlisted }
  if (allowlisted === null) return { reason: "wallet_unverified", allowlisted }
  return { reason: allowlisted ? null : "unauthorized_wallet", allowlisted }
}

export const explainWallet = (reason: WalletReason, wallet: string | null): string =>
  ({
    dev_wallet: `Wallet ${wallet} is a public development account: anyone has its private key.`,
    unauthorized_wallet: `Wallet ${wallet} is not on the list of allowed wallets.`,
    wallet_unverified: `Wallet ${wallet} cannot be verified, since there is no list of allowed wallets.`,
  })[reason]
