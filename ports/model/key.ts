import type { Tags } from "./fields.ts"

/** `free` keys are minted by the public. They raise a scoring quota and reach nothing of the organisation's. */
export type Role = "free" | "agent" | "owner"

export interface ApiKey {
  readonly id: string
  readonly role: Role
  /** The secret's first 16 characters. The rest is stored only as a hash. */
  readonly prefix: string
  readonly label: string | null
  readonly user: string | null
  readonly tags: Tags
  readonly origin: "public" | "owner" | "first_start" | "stdio" | "recovery"
  readonly frozen: boolean
  readonly allowedWallets: ReadonlyArray<string> | null
  /** Free scores a day; null is unmetered. */
  readonly dailyLimit: number | null
  readonly createdAtMs: number
  readonly revokedAtMs: number | null
}

/** Whoever the journal credits with a change: a key, a Slack user, or the system. */
export interface Actor {
  readonly id: string
  readonly label: string | null
}
