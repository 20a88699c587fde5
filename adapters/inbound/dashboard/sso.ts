import { parseCookie, stringifySetCookie } from "cookie"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { Access } from "../../../core/access/service.ts"
import { logOutage } from "../../../core/telemetry/failures.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { Forbidden, type RemoteFailure } from "../../../ports/model/errors.ts"
import { Maybe } from "../../wire/common.ts"
import { type HttpFailure, type Incoming, json, type Reply } from "../http/message.ts"
import { open } from "../http/public.ts"
import type { Handled, Route } from "../http/route.ts"
import { cookieFor, cookieName } from "../http/session.ts"

const PATH = "/v1/admin/sign-in"

const OptionsReply = Schema.Struct({
  sso: Schema.Boolean.annotations({ description: "Whether single sign-on is set up." }),
  refusal: Maybe(Schema.String).annotations({ description: "Why this browser's last single sign-on failed, once." }),
})
export type SignInOptions = typeof OptionsReply.Type

/** How far a browser has got. A refusal travels here and not in the address, where a link could put any words. */
const Progress = Schema.parseJson(
  Schema.Struct({
    attempt: Schema.optional(Schema.Struct({ state: Schema.String, nonce: Schema.String, verifier: Schema.String })),
    screen: Schema.optional(Schema.String),
    refusal: Schema.optional(Schema.String),
    /** The provider would otherwise offer the refused account again, without asking. */
    afresh: Schema.optional(Schema.Boolean),
  }),
)
type Progress = typeof Progress.Type

const progressIn = (incoming: Incoming): Progress =>
  Option.getOrElse(
    Schema.decodeUnknownOption(Progress)(parseCookie(incoming.header("cookie") ?? "")[cookieName(incoming, "sign_in")]),
    () => ({}),
  )

/** Behind a proxy, the request's own origin may not be the browser's. */
const ownAddress = (incoming: Incoming) => Effect.map(Deployment, ({ publicUrl }) => publicUrl ?? incoming.origin)

const keeping = (incoming: Incoming, progress: Progress) =>
  Effect.map(ownAddress(incoming), (address) =>
    stringifySetCookie(cookieName(incoming, "sign_in"), Schema.encodeSync(Progress)(progress), {
      httpOnly: true,
      // It must come back with the browser from the provider's site.
      sameSite: "lax",
      secure: address.startsWith("https:"),
      path: PATH,
      maxAge: 600,
    }),
  )

const redirect = (location: string, cookie: string): Reply => ({
  status: 303,
  headers: { Location: location, "Set-Cookie": cookie, "Cache-Control": "no-store" },
  body: null,
})

/** Only ever a screen of the dashboard, so that a link cannot send someone elsewhere. */
const screenOf = (text: string | null | undefined) => (text && /^#\/(?!sign-in)[!-~]{0,500}$/.test(text) ? text : "#/")

const refusing =
  (incoming: Incoming, screen: string) =>
  (failure: HttpFailure | RemoteFailure): Handled => {
    if (failure._tag === "NotFound") return failure
    const logged = failure._tag === "RemoteFailure" ? Effect.logWarning(failure.message) : logOutage(failure)
    const progress = { refusal: failure.message.slice(0, 800), afresh: failure._tag !== "RemoteFailure" }
    return Effect.map(Effect.zipRight(logged, keeping(incoming, progress)), (kept) => redirect(`/app/${screen}`, kept))
  }

const options = Effect.fnUntraced(function* (incoming: Incoming) {
  const { refusal = null, afresh } = progressIn(incoming)
  const reply: SignInOptions = { sso: yield* Access.offersSignOn(), refusal }
  return json(200, reply, refusal === null ? {} : { "Set-Cookie": yield* keeping(incoming, { afresh }) })
})

const start = (incoming: Incoming) => {
  const screen = screenOf(new URLSearchParams(incoming.search).get("next"))
  return Effect.gen(function* () {
    const returnUrl = `${yield* ownAddress(incoming)}${PATH}/callback`
    const { attempt, address } = yield* Access.beginSignOn(returnUrl, progressIn(incoming).afresh === true)
    return redirect(address, yield* keeping(incoming, { attempt, screen }))
  }).pipe(Effect.catchAll(refusing(incoming, screen)))
}

const finish = (incoming: Incoming) => {
  const { attempt, screen } = progressIn(incoming)
  return Effect.gen(function* () {
    const address = yield* ownAddress(incoming)
    if (attempt === undefined || attempt.state !== new URLSearchParams(incoming.search).get("state")) {
      return yield* new Forbidden({
        message: `That sign-in took more than ten minutes, or was not the last one begun at ${address} in this browser. Try again.`,
      })
    }
    const token = yield* Access.finishSignOn({ ...attempt, returnUrl: `${address}${PATH}/callback` }, incoming.search)
    return redirect(`/app/${screenOf(screen)}`, cookieFor(incoming, token, address))
  }).pipe(Effect.catchAll(refusing(incoming, screenOf(screen))))
}

export const signOnRoutes: ReadonlyArray<Route> = [
  open("getSignInOptions", "GET", PATH, "How a person may sign in.", { reply: OptionsReply }, options),
  open(
    "startSignOn",
    "GET",
    `${PATH}/start`,
    "Send the browser to the OpenID Connect provider.",
    {
      query: Schema.Struct({
        next: Schema.optional(Schema.String).annotations({ description: "The screen to end on, such as #/inbox." }),
      }),
      status: 303,
    },
    start,
  ),
  open(
    "finishSignOn",
    "GET",
    `${PATH}/callback`,
    "Where the provider sends the browser back.",
    { status: 303 },
    finish,
  ),
]
