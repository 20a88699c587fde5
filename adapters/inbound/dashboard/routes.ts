import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { authenticate, requireRole } from "../../../core/access/authenticate.ts"
import { invalid } from "../../../ports/model/errors.ts"
import { optional, Text } from "../../../ports/model/fields.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { parser } from "../../../ports/model/parser.ts"
import { Maybe } from "../../wire/common.ts"
import { SpendQuery } from "../../wire/owner-api.ts"
import { type Incoming, json, readJson, SMALL_BODY } from "../http/message.ts"
import { spendFilterOf } from "../http/owner.ts"
import { open } from "../http/public.ts"
import { callerOf, type Handled, queryParser, type Route, route } from "../http/route.ts"
import { clearedCookie, requireOwnOrigin, sessionCookie } from "../http/session.ts"
import { spendsCsv } from "./csv.ts"
import { issueToken, redeemToken } from "./sign-in-link.ts"

const SESSION = "/v1/admin/session"

const SignIn = Schema.Struct({
  key: optional(Text(1024), "An owner key."),
  token: optional(Text(128), "The token of a one-time link, in place of a key."),
})

const SessionReply = Schema.Struct({ key_id: Schema.String, label: Maybe(Schema.String) })
export type Session = typeof SessionReply.Type

const presentSession = ({ id, label }: ApiKey): Session => ({ key_id: id, label })

const parseSignIn = parser(SignIn)

const ownerFor = ({ key, token }: typeof SignIn.Type): Handled<ApiKey> => {
  if (key !== undefined) return Effect.flatMap(authenticate(key), (found) => requireRole(found, "owner"))
  return token === undefined ? invalid("key", "is required") : redeemToken(token)
}

const signIn = Effect.fnUntraced(function* (incoming: Incoming) {
  yield* requireOwnOrigin(incoming)
  const owner = yield* ownerFor(yield* parseSignIn(yield* readJson(incoming, SMALL_BODY)))
  return json(200, presentSession(owner), { "Set-Cookie": yield* sessionCookie(incoming, owner) })
})

const signOut = (incoming: Incoming) =>
  Effect.as(requireOwnOrigin(incoming), json(200, { ok: true }, { "Set-Cookie": clearedCookie(incoming) }))

const CSV = "text/csv; charset=utf-8"

const parseSpendQuery = queryParser(SpendQuery)

const exportSpends: Route = {
  endpoint: {
    id: "exportSpends",
    method: "GET",
    path: "/v1/admin/spends.csv",
    summary: "Every matching spend, as CSV.",
    access: "owner",
    query: SpendQuery,
    contentType: CSV,
  },
  handle: Effect.fnUntraced(function* (incoming) {
    yield* callerOf(incoming, "owner")
    const headers = {
      "Content-Type": CSV,
      "Content-Disposition": 'attachment; filename="spends.csv"',
      "Cache-Control": "no-store",
      "X-Content-Type-Options": "nosniff",
    }
    return { status: 200, headers, body: yield* spendsCsv(spendFilterOf(yield* parseSpendQuery(incoming))) }
  }),
}

export const webRoutes: ReadonlyArray<Route> = [
  open(
    "signIn",
    "POST",
    SESSION,
    "Exchange an owner key for the dashboard's cookie.",
    { body: SignIn, reply: SessionReply },
    signIn,
  ),
  route(
    {
      id: "getSession",
      method: "GET",
      path: SESSION,
      summary: "Which owner is calling.",
      access: "owner",
      reply: SessionReply,
    },
    ({ key }) => Effect.succeed(presentSession(key)),
  ),
  open(
    "signOut",
    "DELETE",
    SESSION,
    "Clear the dashboard's cookie.",
    { reply: Schema.Struct({ ok: Schema.Boolean }) },
    signOut,
  ),
  exportSpends,
]

/**
 * A link that signs its first visitor in to the dashboard; null if there is no owner key to sign in as.
 * The token is in the fragment, so no log records it and no link preview uses it up.
 */
export const signInLink = (origin: string): Handled<string | null> =>
  Effect.map(issueToken, (token) => token && `${origin}/app/#/sign-in/${token}`)
