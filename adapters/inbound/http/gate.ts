import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { authorize } from "../../../core/gate/authorize.ts"
import { closeSpend, getSpend, settlementOf } from "../../../core/gate/close.ts"
import { IdempotencyKey, parseSpendRequest } from "../../../core/gate/request.ts"
import { errorCodeOf } from "../../../core/scoring/request.ts"
import { invalid } from "../../../ports/model/errors.ts"
import { problemsOf } from "../../../ports/model/parser.ts"
import { gateApi } from "../../wire/gate-api.ts"
import { presentDecision, presentSpend } from "../../wire/spend.ts"
import { type Incoming, json, readJson, SMALL_BODY } from "./message.ts"
import { callerOf, type Route, route } from "./route.ts"

const readKey = problemsOf(IdempotencyKey, "error")

export const idempotencyKeyOf = (incoming: Incoming) => {
  const header = incoming.header("idempotency-key")
  return header
    ? Either.mapLeft(readKey(header), ({ rule }) => invalid("Idempotency-Key", rule))
    : Either.right(undefined)
}

const options = { bodyLimit: SMALL_BODY, code: errorCodeOf }

export const gateRoutes: ReadonlyArray<Route> = [
  {
    endpoint: gateApi.authorizeSpend,
    handle: Effect.fnUntraced(function* (incoming) {
      const agent = yield* callerOf(incoming, "agent", true)
      const body = yield* readJson(incoming, SMALL_BODY)
      const { request, waitSeconds = 0 } = yield* parseSpendRequest(body, yield* idempotencyKeyOf(incoming))
      return json(200, presentDecision(yield* authorize(agent, request, { waitMs: waitSeconds * 1000 })))
    }),
  },
  route(
    gateApi.settleSpend,
    ({ key, id, body }) => Effect.map(closeSpend(key, id, settlementOf(body)), presentSpend),
    options,
  ),
  route(
    gateApi.releaseSpend,
    ({ key, id }) => Effect.map(closeSpend(key, id, { status: "released" }), presentSpend),
    options,
  ),
  route(gateApi.getSpend, ({ key, id }) => Effect.map(getSpend(key, id), presentSpend)),
]
