import * as Data from "effect/Data"
import type { JsonObject } from "../../../ports/model/fields.ts"
import type { DialectName } from "../../../ports/prices.ts"
import { type HttpFailure, json, type Reply, STATUS } from "../http/message.ts"

/** An answer of the proxy's own, in place of the provider's. */
export class Refusal extends Data.TaggedClass("Refusal")<{
  readonly status: number
  readonly code: string
  readonly message: string
  /** Whether the same request could succeed shortly. Both providers' SDKs obey it. */
  readonly retry: boolean
  /** The gate said no, as opposed to the request or the provider being at fault. */
  readonly denied?: boolean
  readonly details?: JsonObject
  readonly headers?: Reply["headers"]
}> {}

export const refusalOf = (failure: HttpFailure | Refusal): Refusal => {
  if (failure._tag === "Refusal") return failure
  const { code, message, _tag } = failure
  return _tag === "LimitReached"
    ? new Refusal({ status: 403, code, message, retry: false, denied: true })
    : new Refusal({ status: STATUS[_tag], code, message, retry: _tag === "StorageUnavailable" })
}

const GOOGLE_STATUSES: Readonly<Record<number, string>> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
}

/** Gemini's clients drop the message of an error in any other form. Its `code` is the HTTP status, so ours is a `reason`. */
const googleError = (status: number, { code, message, details }: Refusal) => ({
  code: status,
  message,
  status: GOOGLE_STATUSES[status] ?? (status < 500 ? "INVALID_ARGUMENT" : "UNAVAILABLE"),
  details: [{ reason: code, ...details }],
})

const ANTHROPIC_TYPES: Readonly<Record<number, string>> = {
  400: "invalid_request_error",
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
}

/** Our usual envelope, which OpenAI's clients read as it is. Anthropic's also look for the two `type` fields. */
export const refusalReply = (refusal: Refusal, dialect: DialectName, deniedStatus?: number): Reply => {
  const { code, message, details = null, denied } = refusal
  const status = (denied && deniedStatus) || refusal.status
  const error = dialect === "gemini" ? googleError(status, refusal) : { code, message, details }
  return json(
    status,
    dialect !== "anthropic"
      ? { error }
      : { type: "error", error: { type: ANTHROPIC_TYPES[status] ?? "api_error", ...error } },
    { "x-should-retry": String(refusal.retry), ...(denied && { "X-NullSpend-Denied": "1" }), ...refusal.headers },
  )
}
