import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type { StorageUnavailable } from "./model/errors.ts"
import type { Tags } from "./model/fields.ts"
import type { Notice, StoredEntry } from "./model/journal.ts"
import type { Actor } from "./model/key.ts"

export interface Delivery {
  /** The same on every attempt, so that a receiver can drop a repeat. */
  readonly id: string
  readonly atMs: number
  readonly actor: Actor
  readonly notice: Notice
}

export class DeliveryFailed extends Data.TaggedError("DeliveryFailed")<{
  /** For the log, so no URL and no secret. */
  readonly message: string
  /** This message will never be accepted, and must not hold up the ones behind it. */
  readonly permanent: boolean
  readonly retryAfterMs?: number | undefined
}> {}

export interface Channel {
  /**
   * Names the channel's place in the journal, so it must not change between restarts. As `kind:destination`, a new
   * destination takes up where its kind has got to, and never moves the place of another.
   */
  readonly name: string
  readonly send: (delivery: Delivery) => Effect.Effect<void, DeliveryFailed>
  /** For a channel that people read: the least time between messages. Requests go first there, and a backlog is digested. */
  readonly paceMs?: number | undefined
  /** Whether it wants the notices of a team with these tags; they are empty for the organisation's own. By default, all. */
  readonly takes?: ((tags: Tags) => boolean) | undefined
}

/** What the names of a channel and its like begin with. */
export const kindOf = (channel: string): string => `${channel.split(":", 1)[0]}:`

export class Notifier extends Context.Tag("spendgate/Notifier")<
  Notifier,
  { readonly channels: ReadonlyArray<Channel> }
>() {}

/** No channel is leased or paused for longer. One that seems to be was written under a wrong clock, and is free. */
export const LONGEST_PAUSE_MS = 2 * 3_600_000

/** How far a channel has got through the journal's notices. */
export interface OutboxPlace {
  /** The notices of every entry up to this one have been dealt with. */
  readonly sequence: number
  /** How many notices have been dealt with in the next entry that has notices. */
  readonly sent: number
  /** Failures in a row. */
  readonly failures: number
}

export interface OutboxLease extends OutboxPlace {
  /** The next entries that have notices, oldest first. */
  readonly entries: ReadonlyArray<StoredEntry>
}

export interface OutboxClaim {
  readonly channel: string
  readonly nowMs: number
  readonly untilMs: number
  /** The first channel of its kind starts with the entries from this time on. */
  readonly firstFromMs: number
  readonly limit: number
}

/** Each channel's place in the journal. The lease keeps two processes from sending the same notice. */
export class Outbox extends Context.Tag("spendgate/Outbox")<
  Outbox,
  {
    /** Null if nothing waits, or the channel is leased or backing off. */
    readonly lease: (claim: OutboxClaim) => Effect.Effect<OutboxLease | null, StorageUnavailable>
    /** How many entries with notices each channel has yet to deal with. One that has never run is left out. */
    readonly waiting?: (
      channels: ReadonlyArray<string>,
    ) => Effect.Effect<ReadonlyArray<{ readonly channel: string; readonly count: number }>, StorageUnavailable>
    /** Does nothing if the lease has since passed to another. */
    readonly release: (
      claim: OutboxClaim,
      place: OutboxPlace,
      notBeforeMs: number,
    ) => Effect.Effect<void, StorageUnavailable>
  }
>() {}
