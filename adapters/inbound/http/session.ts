import { parseCookie, stringifySetCookie } from "cookie"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { CONFIGURED_OWNER } from "../../../core/access/authenticate.ts"
import { hmac, sameSecret } from "../../../core/ledger/digest.ts"
import { DAY_MS } from "../../../core/ledger/time.ts"
import { observe } from "../../../core/ledger/transact.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { type Failure, Forbidden } from "../../../ports/model/errors.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import { Records } from "../../../ports/records.ts"
import type { Storage } from "../../../ports/storage.ts"
import type { Incoming } from "./message.ts"

const SESSION_MS = 14 * DAY_MS

/** Cookies ignore ports, so two servers on one machine would otherwise sign each other out. */
const cookieName = ({ origin }: Incoming) => `spendgate_session${/:(\d+)$/.exec(origin)?.[1] ?? ""}`

const setCookie = (incoming: Incoming, value: string, lifetimeMs: number) =>
  stringifySetCookie(cookieName(incoming), value, {
    httpOnly: true,
    sameSite: "strict",
    // The page's own scheme, since a proxy in front may have ended TLS.
    secure: incoming.header("origin")?.startsWith("https:"),
    path: "/v1/admin",
    maxAge: lifetimeMs / 1000,
  })

/** SPENDGATE_OWNER_KEY is in no table, so it signs its own sessions: changing it ends them. */
const signatureOf = Effect.fnUntraced(function* (keyId: string, expiresAtMs: number) {
  const configured = keyId === CONFIGURED_OWNER.id ? (yield* Deployment).ownerKey : ""
  return yield* hmac(`${yield* (yield* Records).secret}\n${configured}`, `session\n${keyId}\n${expiresAtMs}`)
})

/** The owner key with this id, if it can still be used. */
export const liveOwner = Effect.fnUntraced(function* (keyId: string) {
  if (keyId === CONFIGURED_OWNER.id) return (yield* Deployment).ownerKey === null ? null : CONFIGURED_OWNER
  const { key } = (yield* observe({ keyId })).standing
  return key?.role === "owner" && key.revokedAtMs === null ? key : null
})

/** SameSite is not enough: another port or subdomain counts as the same site. */
export const requireOwnOrigin = Effect.fnUntraced(function* (incoming: Incoming) {
  const origin = incoming.header("origin")
  if (origin === incoming.origin || origin === (yield* Deployment).publicUrl) return
  return yield* new Forbidden({
    message: `Only the dashboard at ${incoming.origin} may do this, and the Origin header names another address, or none. Behind a proxy, set PUBLIC_URL.`,
  })
})

export const sessionCookie = Effect.fnUntraced(function* (incoming: Incoming, { id }: ApiKey) {
  const expiresAtMs = (yield* Clock.currentTimeMillis) + SESSION_MS
  return setCookie(incoming, `${id}.${expiresAtMs}.${yield* signatureOf(id, expiresAtMs)}`, SESSION_MS)
})

export const clearedCookie = (incoming: Incoming): string => setCookie(incoming, "", 0)

/** The owner whose dashboard session the request carries, if any. */
export const ownerFromCookie = (incoming: Incoming): Effect.Effect<ApiKey | null, Failure, Storage | Deployment> =>
  Effect.gen(function* () {
    const value = parseCookie(incoming.header("cookie") ?? "")[cookieName(incoming)] ?? ""
    const [, keyId, expiry, signature = ""] = /^(\w{1,64})\.(\d{1,15})\.([0-9a-f]{64})$/.exec(value) ?? []
    if (keyId === undefined || Number(expiry) <= (yield* Clock.currentTimeMillis)) return null
    if (!(yield* sameSecret(signature, yield* signatureOf(keyId, Number(expiry))))) return null
    if (incoming.method !== "GET" && incoming.method !== "HEAD") yield* requireOwnOrigin(incoming)
    return yield* liveOwner(keyId)
  })
