import * as Effect from "effect/Effect"
import type { Assets } from "../../adapters/http/router.ts"

export const nodeAssets = (): Assets => () => Effect.succeed(null)
