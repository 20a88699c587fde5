import * as Effect from "effect/Effect"
import { Chain } from "../../ports/chain.ts"
import { Deployment } from "../../ports/deployment.ts"
import { Facilitator, Payments } from "../../ports/payments.ts"
import { layerOf, type Methods, serviceOr, traced } from "../ledger/service.ts"
import { findPurchase, purchase, resume } from "./purchase.ts"

const useCases = traced("X402", { find: findPurchase, purchase, resume })

/** The seller: takes one payment for one result, however often it is sent. */
export class X402 extends Effect.Tag("spendgate/X402")<X402, Methods<typeof useCases>>() {
  static readonly layer = layerOf(X402, useCases, [Payments, Facilitator, Chain, Deployment])
}

export const x402 = serviceOr(X402, useCases)
