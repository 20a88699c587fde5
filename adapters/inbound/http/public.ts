import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Access } from "../../../core/access/service.ts"
import { isoTime } from "../../../core/ledger/time.ts"
import { AllowlistBody, MintBody, refuseDevWallets } from "../../../core/scoring/public/free-keys.ts"
import type { Visitor } from "../../../core/scoring/public/quota.ts"
import { SignupBody } from "../../../core/scoring/public/waitlist.ts"
import { parseScoreRequest, ScoreBody } from "../../../core/scoring/request.ts"
import { Scoring } from "../../../core/scoring/service.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { InvalidInput } from "../../../ports/model/errors.ts"
import { isRecord } from "../../../ports/model/fields.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { parser } from "../../../ports/model/parser.ts"

import { Maybe, Strings, Time } from "../../wire/common.ts"
import type { Endpoint } from "../../wire/endpoint.ts"
import { presentCheck, presentQuota, QuotaReply, ScoreReply } from "../../wire/score.ts"
import { type Incoming, json, parseJson, readJson, SMALL_BODY } from "./message.ts"
import { base64Json, quotaHeaders, unpaidReply } from "./overage.ts"
import { asInvalidJson, type Handled, presentedKey, type Route } from "./route.ts"

/** A use of the public service, over REST or MCP. */
export interface Visit extends Omit<Visitor, "key"> {
  readonly origin: string
  /** Run only once the request is known to be valid: 400 outranks 401. */
  readonly key: Handled<ApiKey | null>
  readonly payment?: string | undefined
}

export const visitOf = (incoming: Incoming, fallbackSecret?: unknown): Visit => {
  const secret = presentedKey(incoming) ?? (typeof fallbackSecret === "string" ? fallbackSecret.trim() : "")
  return {
    origin: incoming.origin,
    address: incoming.address,
    key: secret === "" ? Effect.succeed(null) : Access.authenticate(secret),
    bundleSecret: incoming.header("x-tw-bundle-secret"),
    bundleClient: incoming.header("x-tw-bundle-client"),
    payment: incoming.header("payment-signature") ?? incoming.header("x-payment"),
  }
}

export const answerScore = Effect.fnUntraced(function* (visit: Visit, body: unknown) {
  const request = yield* parseScoreRequest(body)
  const scored = yield* Effect.either(Scoring.score({ ...visit, key: yield* visit.key }, request, visit.payment))
  if (scored._tag === "Left") {
    return scored.left._tag === "Unpaid"
      ? unpaidReply(scored.left, (yield* Deployment).payment, visit.origin)
      : yield* scored.left
  }
  const { check, quota, payment } = scored.right
  const headers = quotaHeaders(quota)
  if (payment !== null && (payment.transaction !== "" || !payment.replayed)) {
    const { transaction, network, payer } = payment
    headers["PAYMENT-RESPONSE"] = base64Json({ success: true, transaction, network, payer: payer ?? undefined })
  }
  return json(200, presentCheck(check, scored.right), headers)
})

export const answerQuota = Effect.fnUntraced(function* (visit: Visit) {
  const quota = yield* Scoring.quota({ ...visit, key: yield* visit.key })
  return json(200, presentQuota(quota, (yield* Deployment).payment), quotaHeaders(quota))
})

const FreeKeyReply = Schema.Struct({
  api_key: Schema.String,
  key_id: Schema.String,
  key_prefix: Schema.String,
  label: Maybe(Schema.String),
  tier: Schema.Literal("free"),
  daily_limit: Maybe(Schema.Number),
  created_at: Time,
  note: Schema.String,
})

const parseMint = parser(MintBody, { unknownFields: "ignore", code: () => "invalid_label" })

export const answerMint = Effect.fnUntraced(function* (visit: Visit, body: unknown) {
  const { label } = yield* parseMint(isRecord(body) ? body : {})
  const { key, secret } = yield* Scoring.mintFreeKey({ ...visit, key: null }, label)
  return json(201, {
    api_key: secret,
    key_id: key.id,
    key_prefix: key.prefix,
    label: key.label,
    tier: "free",
    daily_limit: key.dailyLimit,
    created_at: isoTime(key.createdAtMs),
    note: "Save this key now. It is stored only as a hash, and cannot be shown again.",
  } satisfies typeof FreeKeyReply.Type)
})

const AllowlistReply = Schema.Struct({
  key_id: Schema.String,
  key_prefix: Schema.String,
  allowed_wallets: Strings,
  updated_at: Time,
})

const parseAllowlist = parser(AllowlistBody, { unknownFields: "ignore", code: () => "invalid_wallets" })

export const answerAllowlist = Effect.fnUntraced(function* (visit: Visit, body: unknown) {
  const { allowed_wallets } = yield* parseAllowlist(body)
  yield* refuseDevWallets(allowed_wallets)
  const { key, updatedAtMs } = yield* Scoring.setAllowedWallets(yield* visit.key, allowed_wallets)
  return json(200, {
    key_id: key.id,
    key_prefix: key.prefix,
    allowed_wallets,
    updated_at: isoTime(updatedAtMs),
  } satisfies typeof AllowlistReply.Type)
})

const readBody = (incoming: Incoming) => Effect.mapError(readJson(incoming, SMALL_BODY), asInvalidJson)

const readForm = (incoming: Incoming, contentType: string) =>
  Effect.flatMap(Effect.mapError(incoming.bytes(SMALL_BODY), asInvalidJson), (bytes) =>
    Effect.tryPromise({
      try: async () =>
        Object.fromEntries(await new Response(bytes, { headers: { "content-type": contentType } }).formData()),
      catch: () => new InvalidInput({ code: "invalid_json", message: "The body is not a valid form." }),
    }).pipe(
      // curl labels JSON as a form unless told otherwise.
      Effect.flatMap((form) =>
        Object.keys(form)[0]?.trimStart().startsWith("{") ? parseJson(bytes) : Effect.succeed(form),
      ),
    ),
  )

const answerSignup = Effect.fnUntraced(function* (incoming: Incoming) {
  const contentType = incoming.header("content-type") ?? ""
  const isForm = /^(application\/x-www-form-urlencoded|multipart\/form-data)/i.test(contentType)
  const added = yield* Scoring.joinWaitlist(
    incoming.address,
    yield* isForm ? readForm(incoming, contentType) : readBody(incoming),
  )
  return json(added ? 201 : 200, { ok: true })
})

export const open = (
  id: string,
  method: Endpoint["method"],
  path: Endpoint["path"],
  summary: string,
  shapes: Partial<Endpoint>,
  handle: Route["handle"],
): Route => ({
  endpoint: { id, method, path, summary, access: "public", ...shapes },
  handle,
})

const scoreRoutes: ReadonlyArray<Route> = [
  open(
    "scoreSpend",
    "POST",
    "/v1/score",
    "Score a spend. Stateless: it holds nothing and checks no stored budget.",
    { body: ScoreBody, reply: ScoreReply },
    (incoming) => Effect.flatMap(readBody(incoming), (body) => answerScore(visitOf(incoming), body)),
  ),
  open("getQuota", "GET", "/v1/quota", "Read today's use of free scores.", { reply: QuotaReply }, (incoming) =>
    answerQuota(visitOf(incoming)),
  ),
  open(
    "setWalletAllowlist",
    "POST",
    "/v1/wallet-allowlist",
    "Replace the wallets that a key may pay from.",
    { body: AllowlistBody, reply: AllowlistReply },
    (incoming) =>
      Effect.flatMap(readBody(incoming), (body) =>
        answerAllowlist(visitOf(incoming, isRecord(body) && body.api_key), body),
      ),
  ),
]

/** What an internal deployment keeps of the public routes. Core asks for the key, and this is how they are described. */
export const keyedScoreRoutes = scoreRoutes.map(
  (route): Route => ({ ...route, endpoint: { ...route.endpoint, access: "agent" } }),
)

export const publicRoutes: ReadonlyArray<Route> = [
  ...scoreRoutes,
  open(
    "createKey",
    "POST",
    "/v1/keys",
    "Get a free key, for a larger daily quota of scores.",
    { body: MintBody, reply: FreeKeyReply, status: 201 },
    (incoming) => Effect.flatMap(readBody(incoming), (body) => answerMint(visitOf(incoming), body)),
  ),
  open(
    "joinWaitlist",
    "POST",
    "/v1/waitlist",
    "Join the waitlist for the proposed Pro plan.",
    { body: SignupBody, reply: Schema.Struct({ ok: Schema.Boolean }), status: 201 },
    answerSignup,
  ),
  open(
    "waitlistCount",
    "GET",
    "/v1/waitlist/count",
    "Count the waitlist.",
    { reply: Schema.Struct({ count: Schema.Number }) },
    () => Effect.map(Scoring.waitlistCount(), (count) => json(200, { count })),
  ),
]
