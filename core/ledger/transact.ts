import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type Change, Ledger, type Receipt, type Standing, type StandingQuery } from "../../ports/ledger.ts"
import { Conflict, StorageUnavailable } from "../../ports/model/errors.ts"
import { newId } from "../../ports/model/id.ts"
import type { JournalEvent, Notice } from "../../ports/model/journal.ts"
import type { Actor } from "../../ports/model/key.ts"

export const SYSTEM: Actor = { id: "system", label: null }

export interface Draft extends Omit<Change, "entry"> {
  readonly event: JournalEvent
  readonly notices?: ReadonlyArray<Notice> | undefined
  /** Later than now, for the rare change that must follow every earlier commit strictly. */
  readonly atMs?: number
}

export interface Plan<A> {
  readonly result: A
  /** Absent when there is nothing to write. */
  readonly draft?: Draft | undefined
}

/** A snapshot, and the time at which to read it. A clock that steps back cannot take that time behind the last commit. */
export interface Moment {
  readonly standing: Standing
  readonly nowMs: number
}

export type Query = Omit<StandingQuery, "nowMs">

const observeOn = (ledger: Ledger["Type"], query: Query): Effect.Effect<Moment, StorageUnavailable> =>
  Effect.flatMap(Clock.currentTimeMillis, (clockMs) => {
    const { keyId, labels, spendIds, actionId, receiptNames, fingerprint } = query
    const read = ledger.standing({ nowMs: clockMs, keyId, labels, spendIds, actionId, receiptNames, fingerprint })
    return Effect.map(read, (standing) => ({ standing, nowMs: Math.max(clockMs, standing.clockMs) }))
  })

export const observe = (query: Query): Effect.Effect<Moment, StorageUnavailable, Ledger> =>
  Effect.flatMap(Ledger, (ledger) => observeOn(ledger, query))

/** Guards are ranges, so a refusal means that a limit or a state was crossed. That cannot happen often in a row. */
const MAX_ATTEMPTS = 16

/** Read, plan, commit; and plan again whenever the ledger has moved in a way that matters. */
export const transact = Effect.fnUntraced(function* <A, E, R>(
  actor: Actor,
  query: Query,
  plan: (moment: Moment) => Effect.Effect<Plan<A>, E, R>,
) {
  const ledger = yield* Ledger
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const moment = yield* observeOn(ledger, query)
    const { result, draft } = yield* plan(moment)
    if (draft === undefined) return result
    const { event, notices = [], atMs = moment.nowMs } = draft
    const entry = {
      id: newId("entry", atMs),
      atMs,
      actor: { id: actor.id, label: actor.label },
      settingsVersion: moment.standing.settings.version,
      event,
      notices,
    }
    const outcome = yield* Effect.either(ledger.commit({ entry, ...draft }))
    if (Either.isRight(outcome)) return result
    if (outcome.left._tag !== "GuardRefused") return yield* outcome.left
  }
  return yield* new StorageUnavailable({ cause: "the ledger kept changing under the write" })
})

/** What an earlier write under the same idempotency key made, or null if this is the first. */
export const earlierWrite = (
  receipts: ReadonlyArray<Receipt>,
  receipt: Pick<Receipt, "name" | "fingerprint"> | null,
): Either.Either<string | null, Conflict> => {
  const earlier = receipts.find(({ name }) => name === receipt?.name)
  if (earlier === undefined || earlier.fingerprint === receipt?.fingerprint) return Either.right(earlier?.ref ?? null)
  return Either.left(
    new Conflict({
      code: "idempotency_conflict",
      message: "This idempotency key was used for a different request. Use a new key for each new request.",
    }),
  )
}
