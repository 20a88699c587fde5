import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { MerchantCheck } from "../../../ports/merchant-check.ts"
import { MERCHANT_VERDICTS, type MerchantLookup, NO_LOOKUP } from "../../../ports/model/score.ts"

export const PAYCHECK_TIMEOUT_MS = 4000

export const BUNDLE_CLIENT = "7370656e6467617465"

export interface PayCheckSettings {
  readonly url: string
  readonly apiKey: string | null
  readonly bundleSecret: string | null
}

/** A Worker's service binding, or anything else that fetches. */
export interface Fetcher {
  fetch(url: string, init: RequestInit): Promise<Response>
}

const credentials = ({ apiKey, bundleSecret }: PayCheckSettings): Record<string, string> => {
  if (apiKey !== null) return { authorization: `Bearer ${apiKey}`, "x-api-key": apiKey }
  return bundleSecret === null ? {} : { "x-tw-bundle-secret": bundleSecret, "x-tw-bundle-client": BUNDLE_CLIENT }
}

const failed = (error: MerchantLookup["error"]): MerchantLookup => ({ verdict: null, error })

export const payCheckOverBinding = (binding: Fetcher, settings: PayCheckSettings) => {
  const headers = { "content-type": "application/json", accept: "application/json", ...credentials(settings) }
  const ask = async (target: string, signal: AbortSignal): Promise<MerchantLookup> => {
    // A redirect would carry our credentials to wherever it pointed.
    const response = await binding.fetch(`${settings.url}/v1/check`, {
      method: "POST",
      headers,
      body: JSON.stringify({ target }),
      redirect: "manual",
      signal,
    })
    const text = await response.text()
    if (!response.ok) return failed(`http_status:${response.status}`)
    const said = Either.getOrNull(Either.try(() => JSON.parse(text).verdict))
    const verdict = MERCHANT_VERDICTS.find((each) => each === said)
    return verdict === undefined ? failed("parse") : { verdict, error: null }
  }
  return MerchantCheck.of({
    check: (target) =>
      Effect.tryPromise((signal) => ask(target, signal)).pipe(
        Effect.timeout(PAYCHECK_TIMEOUT_MS),
        Effect.catchAll(({ _tag }) => Effect.succeed(failed(_tag === "TimeoutException" ? "timeout" : "network"))),
        Effect.tap(({ error }) =>
          error === null ? Effect.void : Effect.logWarning(`PayCheck lookup failed: ${error}`),
        ),
      ),
  })
}

export const payCheckOverHttp = (settings: PayCheckSettings) =>
  payCheckOverBinding({ fetch: (url, init) => fetch(url, init) }, settings)

export const noMerchantCheck = MerchantCheck.of({ check: () => Effect.succeed(NO_LOOKUP) })
