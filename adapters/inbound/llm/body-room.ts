import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type Incoming, tooLarge } from "../http/message.ts"
import { type Bytes, withoutBom } from "./json-body.ts"
import { Refusal } from "./refusal.ts"

const MAX_BODY_BYTES = 32 * 1_048_576

export const POLL_MS = 50

/** Half of the time that the Node server gives a request to arrive. */
const PATIENCE_MS = 15_000

/** workerd can end a request without running its finalizers, and its room must not be lost for good. */
export const LEASE_MS = 15 * 60_000

const BUSY = new Refusal({
  status: 503,
  code: "proxy_busy",
  message: "SpendGate is carrying as many large requests as it has room for. Send this one again shortly.",
  headers: { "Retry-After": "2" },
  retry: true,
})

/** A request's body, which is let go once it is taken: a reply can stream for minutes. */
export interface Body {
  readonly peek: () => Bytes
  readonly take: () => Bytes
}

const bodyOf = (given: Bytes): Body => {
  let bytes = withoutBom(given)
  return {
    peek: () => bytes,
    take: () => {
      const taken = bytes
      bytes = new Uint8Array()
      return taken
    },
  }
}

interface Lease {
  readonly keyId: string
  readonly untilMs: number
  bytes: number
}

/**
 * Bounds the bytes of the bodies that are in memory at once. A request waits for room before its body is read. It waits
 * by polling, since on a Worker one request may not wake another.
 */
export const bodyRoom = (totalBytes: number) => {
  const leases = new Set<Lease>()

  const fits = (keyId: string, bytes: number) => {
    const nowMs = Date.now()
    let [all, mine] = [bytes, bytes]
    for (const lease of leases) {
      if (lease.untilMs < nowMs) leases.delete(lease)
      all += lease.bytes
      if (lease.keyId === keyId) mine += lease.bytes
    }
    // No one key can take it all.
    return all <= totalBytes && mine <= totalBytes * 0.75
  }

  const admit = Effect.fnUntraced(function* (incoming: Incoming, lease: Lease) {
    if (lease.bytes > MAX_BODY_BYTES) return yield* Effect.fail(tooLarge(MAX_BODY_BYTES))
    const untilMs = (yield* Clock.currentTimeMillis) + PATIENCE_MS
    while (!fits(lease.keyId, lease.bytes)) {
      yield* Effect.sleep(POLL_MS)
      if ((yield* Clock.currentTimeMillis) > untilMs) return yield* Effect.fail(BUSY)
    }
    leases.add(lease)
    const body = bodyOf(yield* incoming.bytes(MAX_BODY_BYTES))
    lease.bytes = body.peek().length
    return body
  })

  /** Reads the body, and keeps its room until `use` ends. */
  return <A, E, R>(incoming: Incoming, keyId: string, use: (body: Body) => Effect.Effect<A, E, R>) => {
    const declared = Number(incoming.header("content-length") ?? MAX_BODY_BYTES)
    const lease = { keyId, untilMs: Date.now() + LEASE_MS, bytes: declared >= 0 ? declared : MAX_BODY_BYTES }
    return Effect.ensuring(
      Effect.flatMap(admit(incoming, lease), use),
      Effect.sync(() => leases.delete(lease)),
    )
  }
}

export type BodyRoom = ReturnType<typeof bodyRoom>
