import * as Effect from "effect/Effect"
import { can } from "../../../core/access/authority.ts"
import { access } from "../../../core/access/service.ts"
import { settlementOf } from "../../../core/gate/close.ts"
import { parseSpendRequest, SettleBody } from "../../../core/gate/request.ts"
import { gate } from "../../../core/gate/service.ts"
import { errorCodeOf } from "../../../core/scoring/request.ts"
import type { Deployment } from "../../../ports/deployment.ts"
import type { Ledger } from "../../../ports/ledger.ts"
import type { MerchantCheck } from "../../../ports/merchant-check.ts"
import type { Failure } from "../../../ports/model/errors.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { parser } from "../../../ports/model/parser.ts"
import type { Records } from "../../../ports/records.ts"
import type { DecisionOutput, SettleInput, SpendInput, SpendOutput } from "../../sdk/client/gate.ts"
import { presentDecision, presentSpend } from "../../wire/spend.ts"

export type GatePorts = Ledger | Deployment | MerchantCheck

/** The agent that holds this key. */
export const agentFor = (key: string): Effect.Effect<ApiKey, Failure, Records | Deployment> =>
  Effect.flatMap(access.authenticate(key.trim()), (found) => can(found, "spend"))

/** `POST /v1/spends`, in this process. */
export const authorizeSpend = (agent: ApiKey, spend: SpendInput): Effect.Effect<DecisionOutput, Failure, GatePorts> =>
  Effect.flatMap(parseSpendRequest(spend), ({ request, waitSeconds = 0 }) =>
    Effect.map(gate.authorize(agent, request, { waitMs: waitSeconds * 1000 }), presentDecision),
  )

export const parseSettlement = parser(SettleBody, { code: errorCodeOf })

export const settleSpend = (
  agent: ApiKey,
  spendId: string,
  settlement: SettleInput = {},
): Effect.Effect<SpendOutput, Failure, Ledger> =>
  Effect.flatMap(parseSettlement(settlement), (body) =>
    Effect.map(gate.close(agent, spendId, settlementOf(body)), presentSpend),
  )

export const releaseSpend = (agent: ApiKey, spendId: string): Effect.Effect<SpendOutput, Failure, Ledger> =>
  Effect.map(gate.close(agent, spendId, { status: "released" }), presentSpend)
