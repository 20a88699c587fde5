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
import { oncePer } from "../ledger/memo.ts"
import { HOUR_MS, MINUTE_MS } from "../ledger/time.ts"
import { messagesFor, waitingIn } from "./messages.ts"

const LEASE_MS = MINUTE_MS
/** A round must end well inside its lease, and inside the 30 s that a Worker may run after replying. */
const ROUND_MS = 15_000
const SEND_TIMEOUT_MS = 10_000
const MAX_BACKOFF_MS = 5 * MINUTE_MS

/** Enough to see past a flood to the request behind it. */
const ENTRIES_IN_ROUND = 5000
/** After a digest, so that a flood gathers into few. */
const DIGEST_PAUSE_MS = 1000

const timedOut = () => new DeliveryFailed({ message: "no answer in 10 s", permanent: false })

/** Where a round has got to. It is updated in place, so that even an interrupted round can record it. */
interface Progress {
  place: OutboxPlace
  notBeforeMs: number
}

/** The notices that this process sent ahead of the channel's place, which a retry of those before them must not repeat. */
const sentAheadOn = oncePer((_: Channel) => new Set<string>())

/** Stops at the first failure that may pass. The place moves only past what has been dealt with. */
const sendAll = Effect.fnUntraced(function* (
  channel: Channel,
  lease: OutboxLease,
  stopAtMs: number,
  progress: Progress,
) {
  const queue = waitingIn(channel, lease)
  const ahead = sentAheadOn(channel)
  let next = 0
  const advance = () => {
    for (let each = queue[next]; each && (!each.wanted || ahead.delete(each.delivery.id)); each = queue[++next]) {
      progress.place = { ...each.after, failures: 0 }
    }
  }
  const due = queue.filter(({ wanted, delivery }) => wanted && !ahead.has(delivery.id))
  advance()
  for (const { delivery, covers } of messagesFor(channel, due)) {
    if ((yield* Clock.currentTimeMillis) >= stopAtMs) return
    const { type } = delivery.notice
    const sent = yield* channel
      .send(delivery)
      .pipe(Effect.timeoutFail({ duration: SEND_TIMEOUT_MS, onTimeout: timedOut }), Effect.either)
    if (Either.isLeft(sent)) {
      const { message, permanent, retryAfterMs = 0 } = sent.left
      yield* Effect.logWarning(
        `${channel.name} did not take ${type} (${message}); ${permanent ? "dropped" : "will retry"}`,
      )
      if (!permanent) {
        const { place } = progress
        const pauseMs = Math.max(Math.min(retryAfterMs, HOUR_MS), Math.min(1000 * 2 ** place.failures, MAX_BACKOFF_MS))
        progress.notBeforeMs = (yield* Clock.currentTimeMillis) + Math.ceil(pauseMs)
        progress.place = { ...place, failures: place.failures + 1 }
        return
      }
    }
    for (const each of covers) ahead.add(each.delivery.id)
    advance()
    // Waited out under the lease, so that the pace holds across processes.
    const pauseMs = channel.paceMs ?? (type === "notices.digested" && next === queue.length ? DIGEST_PAUSE_MS : 0)
    if (pauseMs > 0) yield* Effect.sleep(pauseMs)
  }
})

/** True if another round may find more to send. The lease is given back even on shutdown, so a restart need not wait it out. */
const round = (channel: Channel) =>
  Effect.uninterruptibleMask((restore) =>
    Effect.gen(function* () {
      const outbox = yield* Outbox
      const nowMs = yield* Clock.currentTimeMillis
      const claim = {
        channel: channel.name,
        nowMs,
        untilMs: nowMs + LEASE_MS,
        firstFromMs: nowMs - HOUR_MS,
        limit: ENTRIES_IN_ROUND,
      }
      const lease = yield* outbox.lease(claim)
      if (lease === null) return false
      const progress: Progress = {
        place: { sequence: lease.sequence, sent: lease.sent, failures: lease.failures },
        notBeforeMs: 0,
      }
      const sending = yield* Effect.exit(restore(sendAll(channel, lease, nowMs + ROUND_MS, progress)))
      yield* outbox.release(claim, progress.place, progress.notBeforeMs)
      yield* sending
      return progress.notBeforeMs === 0
    }),
  )

const drain = (channel: Channel, maxRounds: number) =>
  Effect.repeat(round(channel), { while: (more) => more, times: maxRounds - 1 })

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
  const deliver = deliverNotices(4).pipe(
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
