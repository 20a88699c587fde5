import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Runtime from "effect/Runtime"
import { errorCodeOf } from "../../core/scoring/request.ts"
import { authorize } from "../../core/spends/authorize.ts"
import { closeSpend, settlementOf } from "../../core/spends/close.ts"
import { parseSpendRequest, SettleBody } from "../../core/spends/request.ts"
import type { Deployment } from "../../ports/deployment.ts"
import type { Ledger } from "../../ports/ledger.ts"
import type { MerchantCheck } from "../../ports/merchant-check.ts"
import type { Failure } from "../../ports/model/errors.ts"
import { parser } from "../../ports/model/fields.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { STATUS } from "../http/message.ts"
import { SpendGateError } from "../wire/client.ts"
import type { Gate } from "../wire/gate.ts"
import { presentDecision, presentSpend } from "../wire/spend.ts"

type Needs = Ledger | Deployment | MerchantCheck

const parseSettlement = parser(SettleBody, { code: errorCodeOf })

/** The gate of this process as promises, for code that does not use Effect, such as the wallet guard. */
export const embeddedGate = (agent: ApiKey): Effect.Effect<Gate, never, Needs> =>
  Effect.map(Effect.runtime<Needs>(), (runtime) => {
    const run = async <A>(effect: Effect.Effect<A, Failure, Needs>, signal?: AbortSignal): Promise<A> => {
      const outcome = await Runtime.runPromise(runtime, Effect.either(effect), { signal }).catch((error) => {
        signal?.throwIfAborted()
        throw error
      })
      return Either.getOrThrowWith(
        outcome,
        ({ _tag, code, message }) => new SpendGateError(STATUS[_tag], code, message),
      )
    }
    return {
      authorize: (spend, { signal } = {}) =>
        run(
          Effect.flatMap(parseSpendRequest(spend), ({ request, waitSeconds = 0 }) =>
            authorize(agent, request, { waitMs: waitSeconds * 1000 }),
          ),
          signal,
        ).then(presentDecision),
      settle: (id, body = {}) =>
        run(Effect.flatMap(parseSettlement(body), (parsed) => closeSpend(agent, id, settlementOf(parsed)))).then(
          presentSpend,
        ),
      release: (id) => run(closeSpend(agent, id, { status: "released" })).then(presentSpend),
    }
  })
