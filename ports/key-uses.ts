import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { StorageUnavailable } from "./model/errors.ts"

/** When each key was last presented. It is kept beside the ledger, since no verdict depends on it. */
export class KeyUses extends Context.Tag("spendgate/KeyUses")<
  KeyUses,
  {
    readonly note: (keyId: string, atMs: number) => Effect.Effect<void, StorageUnavailable>
    /** By key id. */
    readonly latest: Effect.Effect<ReadonlyMap<string, number>, StorageUnavailable>
  }
>() {}
