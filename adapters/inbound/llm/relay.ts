import { pieceMasker } from "./mask.ts"
import type { Meter } from "./meter.ts"

/** Reading ahead of a slow client lets a call be settled when the provider is done with it. */
const READ_AHEAD_BYTES = 4 * 1_048_576

/** A comment, which every reader of server-sent events skips. */
const HEARTBEAT = ": waiting\n\n"

/** workerd may drop a reply without cancelling it. All that shows then is that nothing is being taken. */
const MOST_UNTAKEN_BEATS = 8

const utf8 = new TextEncoder()

interface Relaying {
  readonly pieces: AsyncIterator<Uint8Array, undefined>
  readonly isEvents: boolean
  /** To be masked. */
  readonly key: string
  readonly meter: Meter
  readonly heartbeatMs: number | null
  /** Called when the reply ends or breaks, and when the client leaves. */
  readonly onEnd: (whole: boolean) => void
}

type Controller = ReadableStreamDefaultController<Uint8Array>

/** Passes a reply on as it comes. */
export const relay = ({ pieces, isEvents, key, meter, heartbeatMs, onEnd }: Relaying): ReadableStream<Uint8Array> => {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true })
  const mask = pieceMasker(key)
  let tail = "\n\n"
  let passedBytes = 0
  let timer: ReturnType<typeof setInterval> | undefined

  const pass = (controller: Controller, text: string) => {
    const bytes = utf8.encode(text)
    controller.enqueue(bytes)
    passedBytes += bytes.length
    tail = (tail + text.slice(-3)).slice(-3)
  }

  const end = (whole: boolean) => {
    clearInterval(timer)
    onEnd(whole)
  }

  const breakOff = (controller: Controller) => {
    end(false)
    controller.error(new Error("The reply broke off."))
  }

  const watchClient = (controller: Controller, everyMs: number) => {
    let last = { passedBytes: 0, takenBytes: 0 }
    let untakenBeats = 0
    timer = setInterval(() => {
      const queuedBytes = READ_AHEAD_BYTES - (controller.desiredSize ?? 0)
      const takenBytes = passedBytes - queuedBytes
      untakenBeats = queuedBytes > 0 && takenBytes === last.takenBytes ? untakenBeats + 1 : 0
      if (untakenBeats >= MOST_UNTAKEN_BEATS) return breakOff(controller)
      if (isEvents && passedBytes === last.passedBytes && /\n\r?\n$/.test(tail)) pass(controller, HEARTBEAT)
      last = { passedBytes, takenBytes }
    }, everyMs)
  }

  return new ReadableStream<Uint8Array>(
    {
      start: (controller) => {
        if (heartbeatMs !== null) watchClient(controller, heartbeatMs)
      },
      pull: async (controller) => {
        try {
          // A pull that enqueues nothing is not repeated.
          for (let masked = ""; masked === ""; ) {
            const { done = false, value } = await pieces.next()
            const text = decoder.decode(value, { stream: !done })
            meter.feed(text)
            masked = mask(text, done)
            if (masked !== "") pass(controller, masked)
            if (done) {
              controller.close()
              return end(true)
            }
          }
        } catch {
          breakOff(controller)
        }
      },
      cancel: () => end(false),
    },
    { highWaterMark: READ_AHEAD_BYTES, size: (chunk) => chunk.byteLength },
  )
}
