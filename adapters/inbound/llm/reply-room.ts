import { LEASE_MS, POLL_MS } from "./body-room.ts"

/** Nearly every reply and event is smaller, and never waits. */
const SMALL_BYTES = 1_048_576

/** A reply that has not grown for this long is waiting for its provider or its client, and holds up no other. */
const STALLED_MS = 2000

/** One reply's part of the room. */
export interface Share {
  /** Says how much of the reply is in memory, and gives a promise if it must wait before it reads on. */
  readonly holds: (bytes: number) => Promise<void> | undefined
  readonly leave: () => void
}

/**
 * Bounds the bytes of the unfinished replies and events that are in memory at once. They are paid for, so none is
 * refused: while the room is full only the largest reads on, until it ends or meets its own bound.
 */
export const replyRoom = (totalBytes: number) => {
  const large = new Set<{ bytes: number; seenMs: number }>()

  return (): Share => {
    const mine = { bytes: 0, seenMs: 0 }
    let left = false

    const mustWait = () => {
      mine.seenMs = Date.now()
      for (const other of large) if (other.seenMs + LEASE_MS < mine.seenMs) large.delete(other)
      const all = [...large]
      if (left || all.reduce((sum, { bytes }) => sum + bytes, 0) <= totalBytes) return false
      const moving = all.filter(({ seenMs }) => seenMs + STALLED_MS > mine.seenMs)
      return moving.reduce((a, b) => (b.bytes > a.bytes ? b : a)) !== mine
    }

    const wait = async () => {
      do await new Promise((resolve) => setTimeout(resolve, POLL_MS))
      while (mustWait())
    }

    return {
      holds: (bytes) => {
        mine.bytes = bytes
        if (left || bytes <= SMALL_BYTES) return void large.delete(mine)
        large.add(mine)
        return mustWait() ? wait() : undefined
      },
      leave: () => {
        left = true
        large.delete(mine)
      },
    }
  }
}

export type ReplyRoom = ReturnType<typeof replyRoom>
