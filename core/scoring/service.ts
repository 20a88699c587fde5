import * as Effect from "effect/Effect"
import { Chain } from "../../ports/chain.ts"
import { Deployment } from "../../ports/deployment.ts"
import { Ledger } from "../../ports/ledger.ts"
import { MerchantCheck } from "../../ports/merchant-check.ts"
import { Facilitator, Payments } from "../../ports/payments.ts"
import { Quotas, Waitlist } from "../../ports/quotas.ts"
import { Records } from "../../ports/records.ts"
import { layerOf, type Methods, traced } from "../ledger/service.ts"
import { X402 } from "../x402/service.ts"
import { mintFreeKey, setAllowedWallets } from "./public/free-keys.ts"
import { meterOf, readQuota, type Visitor } from "./public/quota.ts"
import { checkSpend, meteredScore } from "./public/score.ts"
import { joinWaitlist, leaveWaitlist, listWaitlist } from "./public/waitlist.ts"

const useCases = traced("Scoring", {
  check: checkSpend,
  score: meteredScore,
  quota: (visitor: Visitor) => Effect.flatMap(meterOf(visitor), readQuota),
  mintFreeKey,
  setAllowedWallets,
  joinWaitlist,
  listWaitlist,
  leaveWaitlist,
  waitlistCount: () => Effect.flatMap(Waitlist, ({ count }) => count),
})

/** Policy v1's score, and the public quota around it. */
export class Scoring extends Effect.Tag("spendgate/Scoring")<Scoring, Methods<typeof useCases>>() {
  static readonly layer = layerOf(Scoring, useCases, [
    X402,
    Deployment,
    MerchantCheck,
    Quotas,
    Waitlist,
    Records,
    Ledger,
    Payments,
    Facilitator,
    Chain,
  ])
}
