import * as Effect from "effect/Effect"
import type { Assets } from "../../adapters/http/router.ts"
import type { Fetcher } from "../../adapters/paycheck/paycheck.ts"

export const workerAssets =
  (_binding: Fetcher | undefined): Assets =>
  () =>
    Effect.succeed(null)
