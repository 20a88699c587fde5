import * as Effect from "effect/Effect"
import type { Deployment } from "../../ports/deployment.ts"
import type { Failure } from "../../ports/model/errors.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import type { Storage } from "../../ports/storage.ts"
import type { Incoming } from "./message.ts"

/** The owner whose dashboard session the request carries, if any. */
export const ownerFromCookie = (_incoming: Incoming): Effect.Effect<ApiKey | null, Failure, Storage | Deployment> =>
  Effect.succeed(null)
