import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { authenticate, recognise, requireRole } from "../../../core/access/authenticate.ts"
import type { Chain } from "../../../ports/chain.ts"
import type { Deployment } from "../../../ports/deployment.ts"
import type { MerchantCheck } from "../../../ports/merchant-check.ts"
import { InvalidInput, invalid } from "../../../ports/model/errors.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { parser } from "../../../ports/model/parser.ts"
import type { Notifier } from "../../../ports/notifier.ts"
import type { Facilitator } from "../../../ports/payments.ts"
import type { Storage } from "../../../ports/storage.ts"
import type { Decoded, Endpoint } from "../../wire/endpoint.ts"
import { type HttpFailure, type Incoming, json, LARGE_BODY, type Reply, readJson } from "./message.ts"
import { ownerFromCookie } from "./session.ts"

export type Services = Storage | Deployment | MerchantCheck | Facilitator | Chain | Notifier

export type Handled<A = Reply> = Effect.Effect<A, HttpFailure, Services>

export interface Route {
  readonly endpoint: Endpoint
  /** `id` is the path's `:id`, or empty. */
  readonly handle: (incoming: Incoming, id: string) => Handled
}

export const presentedKey = (incoming: Incoming): string | undefined =>
  /^bearer +(\S+) *$/i.exec(incoming.header("authorization") ?? "")?.[1] ??
  (incoming.header("x-nullspend-key")?.trim() || undefined)

/** `rechecked` is for use cases that read the key again in their own snapshot, which saves a round trip here. */
export const callerOf = Effect.fnUntraced(function* (incoming: Incoming, role: "agent" | "owner", rechecked = false) {
  const secret = presentedKey(incoming)
  if (secret !== undefined) return yield* requireRole(yield* rechecked ? recognise(secret) : authenticate(secret), role)
  return yield* requireRole(role === "owner" ? yield* ownerFromCookie(incoming) : null, role)
})

const NOTHING = Schema.Struct({ " ": Schema.optional(Schema.Never) })

/** A blank parameter, as a form leaves one, is no parameter. `src` only tags where a visit came from. */
export const queryParser = <A, I>(schema: Schema.Schema<A, I>) => {
  const parse = parser(schema, { code: () => "invalid_query" })
  return ({ search }: Incoming) => {
    const pairs = [...new URLSearchParams(search)].filter(([name, value]) => value !== "" && name !== "src")
    const repeated = pairs.find(([name], index) => pairs.findIndex(([other]) => other === name) < index)
    return repeated
      ? Effect.fail(invalid(repeated[0].slice(0, 80), "must be given only once", "invalid_query"))
      : parse(Object.fromEntries(pairs))
  }
}

export interface Call<E extends Endpoint> {
  readonly key: ApiKey
  readonly id: string
  readonly query: Decoded<E, "query">
  readonly body: Decoded<E, "body">
}

/** A strict JSON route for agents or owners: the key is checked, then the query and the body against the declaration. */
export const route = <E extends Endpoint & { readonly access: "agent" | "owner" }>(
  endpoint: E,
  handler: (call: Call<E>) => Handled<Decoded<E, "reply">>,
  { bodyLimit = LARGE_BODY, code }: { bodyLimit?: number; code?: (field: PropertyKey | undefined) => string } = {},
): Route => {
  const parseQuery = queryParser(endpoint.query ?? NOTHING)
  const parseBody = parser(endpoint.body ?? NOTHING, code && { code })
  return {
    endpoint,
    handle: Effect.fnUntraced(function* (incoming, id) {
      const key = yield* callerOf(incoming, endpoint.access)
      const query = yield* parseQuery(incoming)
      const body = endpoint.method === "GET" ? undefined : yield* parseBody(yield* readJson(incoming, bodyLimit))
      return json(endpoint.status ?? 200, yield* handler({ key, id, query, body }))
    }),
  }
}

/** The public routes' contract answers an oversize body with 400. */
export const asInvalidJson = (failure: HttpFailure): HttpFailure =>
  failure._tag === "BodyTooLarge" ? new InvalidInput({ code: "invalid_json", message: failure.message }) : failure
