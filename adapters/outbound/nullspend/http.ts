import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { RemoteFailure } from "../../../ports/model/errors.ts"
import { isRecord } from "../../../ports/model/fields.ts"
import { pathText, problemsOf } from "../../../ports/model/parser.ts"
import { API_VERSION } from "../../wire/nullspend.ts"
import { exchange, isOk, retryAfterMsOf } from "../http/exchange.ts"
import { makePace, type Timing } from "./pace.ts"

const RETRIES = 2
const RETRIED_STATUSES = [429, 500, 502, 503, 504]

export class CallFailed extends Data.TaggedError("CallFailed")<{
  /** Only an outage is worth a retry. */
  readonly kind: "outage" | "refusal" | "wrong_shape"
  /** Never holds the key. */
  readonly message: string
  readonly status?: number
  readonly retryAfterMs?: number | undefined
}> {}

export const asRemoteFailure = <A, E extends { readonly _tag: string }>(effect: Effect.Effect<A, E | CallFailed>) =>
  Effect.mapError(effect, (error) =>
    error instanceof CallFailed ? new RemoteFailure({ message: error.message }) : (error as Exclude<E, CallFailed>),
  )

const Issue = Schema.Struct({ path: Schema.Array(Schema.Union(Schema.String, Schema.Number)), message: Schema.String })

const readJson = Schema.decodeOption(Schema.parseJson())
const readError = Schema.decodeUnknownOption(
  Schema.Struct({ error: Schema.Struct({ message: Schema.String, details: Schema.optional(Schema.Unknown) }) }),
)
const readIssues = Schema.decodeUnknownOption(Schema.Struct({ issues: Schema.Array(Issue) }))

/** NullSpend names the field at fault only in `details`. */
const reasonIn = (body: unknown, status: number): string => {
  const error = Option.getOrUndefined(readError(body))?.error
  if (error === undefined) return `the deployment ${status >= 500 ? "is unavailable" : "answered"} (HTTP ${status})`
  const issues = (Option.getOrUndefined(readIssues(error.details))?.issues ?? [])
    .map(({ path, message }) => `${pathText(path)}: ${message}`)
    .filter((issue) => !error.message.includes(issue))
  return issues.length === 0 ? error.message : `${error.message} (${issues.join("; ")})`
}

const classOf = (status: number) =>
  status === 401 || status === 403 ? "auth" : status === 429 ? "rate_limit" : status >= 500 ? "server" : null

export interface Request<A, I> {
  readonly path: string
  /** Matched against the reply's `data`, or else the whole reply. */
  readonly reply: Schema.Schema<A, I>
  readonly post?: { readonly body: object; readonly idempotencyKey: string }
}

export interface Connection {
  /** Without a trailing slash. */
  readonly url: string
  readonly apiKey: Redacted.Redacted
  readonly timing: Timing
}

export const makeHttp = ({ url, apiKey, timing }: Connection) => {
  const pace = makePace(timing)

  const once = Effect.fnUntraced(function* <A, I>({ path, reply, post }: Request<A, I>) {
    const method = post ? "POST" : "GET"
    // A server, or a gateway in front of it, may quote the request's headers in its error.
    const describe = (errorClass: string | null, reason: string) =>
      `NullSpend API error${errorClass ? ` (${errorClass})` : ""}: ${method} ${path} failed: ${reason.replaceAll(Redacted.value(apiKey), "[key]").slice(0, 1000)}`
    const wrongShape = (problem: string) =>
      new CallFailed({ kind: "wrong_shape", message: describe(null, `the reply has the wrong shape (${problem})`) })

    yield* pace.admit
    const response = yield* exchange({
      url: url + path,
      headers: {
        "x-nullspend-key": Redacted.value(apiKey),
        "NullSpend-Version": API_VERSION,
        ...(post && { "Idempotency-Key": post.idempotencyKey }),
      },
      json: post && JSON.stringify(post.body),
      read: "all",
    }).pipe(
      Effect.mapError(
        ({ code }) =>
          new CallFailed({
            kind: "outage",
            message: describe(null, `the deployment is unreachable (${code ?? "network error"})`),
          }),
      ),
      Effect.timeoutFail({
        duration: timing.timeoutMs,
        onTimeout: () =>
          new CallFailed({ kind: "outage", message: describe("timeout", `no answer in ${timing.timeoutMs / 1000} s`) }),
      }),
    )

    const { status, text } = response
    const body = Option.getOrUndefined(readJson(text))
    if (!isOk(response)) {
      const nowMs = yield* Clock.currentTimeMillis
      const retryAfterMs = retryAfterMsOf(response, nowMs)
      const kind = RETRIED_STATUSES.includes(status) ? "outage" : "refusal"
      if (kind === "outage") pace.quietUntil(nowMs + (retryAfterMs ?? 0))
      const reason =
        status < 400 ? `it redirects (HTTP ${status}); set NULLSPEND_URL to the final address` : reasonIn(body, status)
      return yield* new CallFailed({ kind, status, retryAfterMs, message: describe(classOf(status), reason) })
    }
    if (body === undefined) return yield* wrongShape("it is not JSON")
    return yield* Either.mapLeft(
      problemsOf(reply, "ignore")(isRecord(body) && "data" in body ? body.data : body),
      (problem) => wrongShape(`${pathText(problem.path) || "body"}: ${problem.rule}`),
    )
  })

  const send = <A, I>(request: Request<A, I>, attempt = 0): Effect.Effect<A, CallFailed> =>
    Effect.catchIf(
      once(request),
      ({ kind }) => kind === "outage" && attempt < RETRIES,
      ({ retryAfterMs = Math.random() * timing.backoffMs * 2 ** attempt }) =>
        Effect.delay(send(request, attempt + 1), Math.min(retryAfterMs, timing.maxRetryDelayMs)),
    )

  return { once, send, bookPoll: pace.bookPoll }
}

export type Http = ReturnType<typeof makeHttp>
