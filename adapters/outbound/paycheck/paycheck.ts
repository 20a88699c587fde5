import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import { MerchantCheck } from "../../../ports/merchant-check.ts"
import { MERCHANT_VERDICTS, type MerchantLookup } from "../../../ports/model/score.ts"
import { BUNDLE_CLIENT, PAYCHECK_TIMEOUT_MS } from "../../wire/paycheck.ts"
import { exchange, type Fetcher, isOk, type Received } from "../http/exchange.ts"

export type { Fetcher }

export interface PayCheckSettings {
  readonly url: string
  readonly apiKey: Redacted.Redacted | null
  readonly bundleSecret: string | null
}

const credentials = ({ apiKey, bundleSecret }: PayCheckSettings): Record<string, string> => {
  if (apiKey !== null) return { authorization: `Bearer ${Redacted.value(apiKey)}`, "x-api-key": Redacted.value(apiKey) }
  return bundleSecret === null ? {} : { "x-tw-bundle-secret": bundleSecret, "x-tw-bundle-client": BUNDLE_CLIENT }
}

const failed = (error: MerchantLookup["error"]): MerchantLookup => ({ verdict: null, error })

const lookupIn = (reply: Received): MerchantLookup => {
  if (!isOk(reply)) return failed(`http_status:${reply.status}`)
  const said = Either.getOrNull(Either.try(() => JSON.parse(reply.text).verdict))
  const verdict = MERCHANT_VERDICTS.find((each) => each === said)
  return verdict === undefined ? failed("parse") : { verdict, error: null }
}

/** Over a Worker's service binding if there is one, and otherwise over HTTP. */
export const payCheck = (settings: PayCheckSettings, via?: Fetcher) => {
  const headers = { accept: "application/json", ...credentials(settings) }
  return MerchantCheck.of({
    check: (target) =>
      exchange({ url: `${settings.url}/v1/check`, headers, json: JSON.stringify({ target }), read: "all", via }).pipe(
        Effect.map(lookupIn),
        Effect.timeout(PAYCHECK_TIMEOUT_MS),
        Effect.catchAll(({ _tag }) => Effect.succeed(failed(_tag === "TimeoutException" ? "timeout" : "network"))),
        Effect.tap(({ error }) =>
          error === null ? Effect.void : Effect.logWarning(`PayCheck lookup failed: ${error}`),
        ),
      ),
  })
}
