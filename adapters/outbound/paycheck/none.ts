import * as Effect from "effect/Effect"
import { MerchantCheck } from "../../../ports/merchant-check.ts"
import { NO_LOOKUP } from "../../../ports/model/score.ts"

export const noMerchantCheck = MerchantCheck.of({ check: () => Effect.succeed(NO_LOOKUP) })
