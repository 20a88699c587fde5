import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { isLoopback } from "../../adapters/inbound/http/loopback.ts"
import { oidcProvider } from "../../adapters/outbound/oidc/provider.ts"
import { IdentityProvider } from "../../ports/identity-provider.ts"
import { endpoint, invalid, requiring, secret, text } from "./setting.ts"

/** The client secret and the tokens travel to it. */
const issuerUrl = requiring(
  endpoint("OIDC_ISSUER"),
  (value) => new URL(value).protocol === "https:" || isLoopback(new URL(value).hostname),
  "OIDC_ISSUER must start with https://, unless it is on this machine.",
)

export const identityProvider = Layer.unwrapEffect(
  Effect.gen(function* () {
    const issuer = yield* issuerUrl
    const clientId = yield* text("OIDC_CLIENT_ID")
    const clientSecret = yield* secret("OIDC_CLIENT_SECRET")
    if (issuer !== null && clientId !== null && clientSecret !== null)
      return Layer.succeed(IdentityProvider, oidcProvider({ issuer, clientId, clientSecret })) as Layer.Layer<never>
    const given = { OIDC_ISSUER: issuer, OIDC_CLIENT_ID: clientId, OIDC_CLIENT_SECRET: clientSecret }
    const missing = Object.entries(given).flatMap(([name, value]) => (value === null ? [name] : []))
    if (missing.length === 3) return Layer.empty
    return yield* Effect.fail(invalid(`Single sign-on also needs ${missing.join(" and ")}.`))
  }),
)
