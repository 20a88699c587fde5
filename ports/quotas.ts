import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { StorageUnavailable } from "./model/errors.ts"
import type { ApiKey } from "./model/key.ts"
import type { Page, PageQuery } from "./model/page.ts"

/** One subject's use of one UTC day. A subject is a key id or a keyed hash, never an address. */
export interface QuotaKey {
  readonly subject: string
  readonly day: string
}

export interface QuotaUse {
  readonly used: number
  readonly paid: number
}

export interface Signup {
  readonly email: string
  readonly source: string | null
  readonly atMs: number
}

type Stored<A> = Effect.Effect<A, StorageUnavailable>

/** The public service's counters and free keys. Each check and its increment are one atomic write. */
export class Quotas extends Context.Tag("spendgate/Quotas")<
  Quotas,
  {
    readonly read: (key: QuotaKey) => Stored<QuotaUse>
    /** Adds one if the count is below the limit, and returns the new use; otherwise null. */
    readonly take: (key: QuotaKey, limit: number) => Stored<QuotaUse | null>
    /** Stores the free key if `take` would succeed. */
    readonly mint: (minter: QuotaKey, limit: number, key: ApiKey, secretHash: string) => Stored<boolean>
    readonly updateFreeKey: (key: ApiKey) => Stored<void>
    readonly dropBefore: (day: string) => Stored<void>
  }
>() {}

export class Waitlist extends Context.Tag("spendgate/Waitlist")<
  Waitlist,
  {
    /** `capped` wins over `known`, so that a capped caller cannot test who is on the list. */
    readonly join: (sender: QuotaKey, limit: number, signup: Signup) => Stored<"added" | "known" | "capped">
    readonly count: Stored<number>
    /** In the order of their addresses. The cursor is the last address seen. */
    readonly list: (query: PageQuery) => Stored<Page<Signup>>
    /** False if the address was not listed. */
    readonly remove: (email: string) => Stored<boolean>
  }
>() {}
