import * as Effect from "effect/Effect"
import { DeliveryFailed } from "../../../ports/notifier.ts"

export interface Refusal {
  readonly status: number
  /** The body, if it is one short error code, as Slack's are. Anything else might echo a secret into the log. */
  readonly code: string | null
}

const utf8 = new TextDecoder()

/** Reads one chunk only, so that a receiver cannot keep us with an endless reply. */
const codeIn = async ({ body }: Response): Promise<string | null> => {
  const reader = body?.getReader()
  const first = await reader?.read()
  await reader?.cancel()
  return /^[a-z_]{1,60}$/.exec(utf8.decode(first?.value?.subarray(0, 100)).trim())?.[0] ?? null
}

/** Retry-After is a number of seconds or a date. */
const retryAfterMs = ({ headers }: Response): number => {
  const value = headers.get("retry-after") ?? ""
  return (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || 0
}

/** The error's own message may quote the URL, which is a secret. */
const unreachable = (error: unknown) => {
  const code = (error as { cause?: { code?: unknown } } | null)?.cause?.code
  return new DeliveryFailed({ message: typeof code === "string" ? code : "no connection", permanent: false })
}

/** Posts JSON once. `isFinal` tells a refusal of this one message from a fault that would meet every message. */
export const postJson = (
  url: string,
  body: string,
  isFinal: (refusal: Refusal) => boolean,
  headers: Readonly<Record<string, string>> = {},
): Effect.Effect<void, DeliveryFailed> => {
  const post = async (signal: AbortSignal): Promise<Effect.Effect<void, DeliveryFailed>> => {
    // Following a redirect would turn the POST into a GET, whose 200 would pass for delivery.
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json", "user-agent": "SpendGate", ...headers },
      body,
      redirect: "manual",
      signal,
    })
    if (response.ok) return Effect.ignore(Effect.tryPromise(async () => response.body?.cancel()))
    const { status } = response
    const code = await codeIn(response)
    const message = code === null ? `HTTP ${status}` : `HTTP ${status} ${code}`
    return Effect.fail(
      new DeliveryFailed({ message, permanent: isFinal({ status, code }), retryAfterMs: retryAfterMs(response) }),
    )
  }
  return Effect.flatten(Effect.tryPromise({ try: post, catch: unreachable }))
}
