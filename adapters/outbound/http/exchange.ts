import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { isRecord } from "../../../ports/model/fields.ts"

/** A Worker's service binding, or anything else that fetches. */
export interface Fetcher {
  fetch(url: string, init: RequestInit): Promise<Response>
}

export interface Outgoing {
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  /** Posted if given. Otherwise the request is a GET. */
  readonly json?: string | undefined
  /** `refusal` reads only the start of a reply that is not 2xx, so that a receiver cannot keep us with an endless one. */
  readonly read: "all" | "refusal"
  /** By default a redirect is the answer: following it would hand our credentials to wherever it points. */
  readonly redirect?: "manual" | "follow"
  readonly via?: Fetcher | undefined
}

export interface Received {
  readonly status: number
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string | undefined>>
  readonly text: string
}

/** The client's own errors quote the URL and carry the request, and either may hold a secret. */
export class NoAnswer extends Data.TaggedError("NoAnswer")<{
  /** The system's, such as ECONNREFUSED. */
  readonly code: string | null
}> {}

const noAnswer = ({ cause: thrown }: { readonly cause?: unknown }) => {
  const code = thrown instanceof Error && isRecord(thrown.cause) ? thrown.cause.code : null
  return new NoAnswer({ code: typeof code === "string" ? code : null })
}

/** One request to a third party. The client is loaded at the first, which many processes never make. */
export const exchange = (outgoing: Outgoing): Effect.Effect<Received, NoAnswer> =>
  Effect.flatMap(
    Effect.promise(() => import("./client.ts")),
    ({ execute }) => Effect.mapError(execute(outgoing), noAnswer),
  )

export const isOk = ({ status }: Received) => status >= 200 && status < 300

/** Retry-After is a number of seconds, or a date. */
export const retryAfterMsOf = ({ headers }: Received, nowMs: number): number | undefined => {
  const value = headers["retry-after"] ?? ""
  const ms = /^\d+(\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - nowMs
  return Number.isNaN(ms) ? undefined : Math.max(0, ms)
}
