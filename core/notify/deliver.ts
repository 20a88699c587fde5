import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { inBackground } from "../../ports/background.ts"
import { Ledger } from "../../ports/ledger.ts"
import {
  type Channel,
  DeliveryFailed,
  Notifier,
  Outbox,
  type OutboxLease,
  type OutboxPlace,
} from "../../ports/notifier.ts"
import { HOUR_MS, MINUTE_MS } from "../ledger/time.ts"

const LEASE_MS = MINUTE_MS
/** A round must end well inside its lease, and inside the 30 s that a Worker may run after replying. */
const ROUND_MS = 15_000
const SEND_TIMEOUT_MS = 10_000
const MAX_BACKOFF_MS = 5 * MINUTE_MS

const timedOut = () => new DeliveryFailed({ message: "no answer in 10 s", permanent: false })

/** Sends in journal order, and stops at the first failure that may pass. */
const sendAll = Effect.fnUntraced(function* (channel: Channel, lease: OutboxLease, stopAtMs: number) {
  let place: OutboxPlace = { sequence: lease.sequence, sent: lease.sent, failures: lease.failures }
  for (const { id, atMs, actor, notices, sequence } of lease.entries) {
    for (const notice of notices.slice(place.sent)) {
      if ((yield* Clock.currentTimeMillis) >= stopAtMs) return { place, pauseMs: 0 }
      const sent = yield* channel
        .send({ id: `${id}_${place.sent}`, atMs, actor, notice })
        .pipe(Effect.timeoutFail({ duration: SEND_TIMEOUT_MS, onTimeout: timedOut }), Effect.either)
      if (Either.isLeft(sent)) {
        const { message, permanent, retryAfterMs = 0 } = sent.left
        yield* Effect.logWarning(
          `${channel.name} did not take ${notice.type} (${message}); ${permanent ? "dropped" : "will retry"}`,
        )
        const pauseMs = Math.max(Math.min(retryAfterMs, HOUR_MS), Math.min(1000 * 2 ** place.failures, MAX_BACKOFF_MS))
        if (!permanent) return { place: { ...place, failures: place.failures + 1 }, pauseMs }
      }
      place = { sequence: place.sequence, sent: place.sent + 1, failures: 0 }
    }
    place = { sequence, sent: 0, failures: 0 }
  }
  return { place, pauseMs: 0 }
})

const drain = Effect.fnUntraced(function* (channel: Channel, maxRounds: number) {
  const outbox = yield* Outbox
  for (let round = 0; round < maxRounds; round++) {
    const nowMs = yield* Clock.currentTimeMillis
    const claim = { channel: channel.name, nowMs, untilMs: nowMs + LEASE_MS, firstFromMs: nowMs - HOUR_MS, limit: 50 }
    const lease = yield* outbox.lease(claim)
    if (lease === null) return
    const { place, pauseMs } = yield* sendAll(channel, lease, nowMs + ROUND_MS)
    yield* outbox.release(claim, place, pauseMs === 0 ? 0 : (yield* Clock.currentTimeMillis) + pauseMs)
    if (pauseMs > 0) return
  }
})

/** Sends what the journal holds for each channel, at least once. A round takes two storage calls. Never fails. */
export const deliverNotices = (maxRounds: number) =>
  Effect.flatMap(Notifier, ({ channels }) =>
    Effect.forEach(
      channels,
      (channel) =>
        Effect.catchAll(drain(channel, maxRounds), () =>
          Effect.logWarning(`${channel.name}: the database is unavailable; will retry`),
        ),
      { concurrency: "unbounded", discard: true },
    ),
  )

/** A ledger that starts delivering as soon as a notice is committed, without making the commit wait. */
export const notifyingLedger = Effect.gen(function* () {
  const ledger = yield* Ledger
  const notifier = yield* Notifier
  const outbox = yield* Outbox
  if (notifier.channels.length === 0) return ledger
  const deliver = deliverNotices(2).pipe(
    Effect.provideService(Notifier, notifier),
    Effect.provideService(Outbox, outbox),
  )
  return Ledger.of({
    ...ledger,
    commit: (change) =>
      change.entry.notices.length === 0
        ? ledger.commit(change)
        : Effect.tap(ledger.commit(change), inBackground(deliver)),
  })
})
