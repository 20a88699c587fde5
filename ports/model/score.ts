export const VERDICTS = ["approve", "ask_human", "block"] as const
export const MERCHANT_VERDICTS = ["trusted", "unknown", "suspicious", "block"] as const

export type Verdict = (typeof VERDICTS)[number]
export type MerchantVerdict = (typeof MERCHANT_VERDICTS)[number]

/** Both are null when no lookup was made. */
export interface MerchantLookup {
  readonly verdict: MerchantVerdict | null
  readonly error: "timeout" | "parse" | "network" | `http_status:${number}` | null
}

export const NO_LOOKUP: MerchantLookup = { verdict: null, error: null }

export interface Penalties {
  readonly amount: number
  readonly merchant: number
  readonly category: number
  readonly currency: number
  readonly hints_up: number
  readonly hints_down: number
}

/** What both the score and the gate are told about a spend, apart from money. */
export interface SpendDescription {
  readonly currency: string
  readonly category: string | null
  readonly purpose: string | null
  readonly merchant: string | null
  readonly agentId: string | null
  readonly hints: ReadonlyArray<string>
  readonly fromWallet: string | null
  readonly allowedWallets: ReadonlyArray<string> | null
}

export interface ScoreRequest extends SpendDescription {
  readonly amountUsd: number
  readonly dailyRemainingUsd: number | null
  readonly monthlyRemainingUsd: number | null
}
