import { connectionsFor } from "./connections.ts"

const BEAT_MS = 2000

/**
 * One connection that hears of decisions, and asks the time every little while. Asking also finds out that the
 * connection is dead, and makes another.
 */
export const openListener = async (url: string) => {
  const listeners = new Set<(actionId: string) => void>()
  const connection = connectionsFor(url, {
    name: "listens",
    max: 1,
    settings: "LISTEN spendgate_decided",
    withinMs: 10_000,
    prepare: (client) =>
      client.on("notification", ({ payload = "" }) => {
        for (const listener of listeners) listener(payload)
      }),
  })

  // Against this process's monotonic clock, which setting the machine's time does not move.
  let offsetMs = Number.NEGATIVE_INFINITY
  const beat = () =>
    connection.use(async (client) => {
      const sentMs = performance.now()
      const { rows } = await client.query("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::float8 AS ms")
      // The time was read between the question and the answer. Moving only into that range, a slow answer moves nothing.
      offsetMs = Math.min(Math.max(offsetMs, rows[0].ms - performance.now()), rows[0].ms - sentMs)
    })

  await beat().catch(async (error) => {
    await connection.close()
    throw error
  })
  let closed = false
  // An outage is reported by the reads and writes that it fails.
  const timer = setTimeout(async () => {
    await beat().catch(() => {})
    if (!closed) timer.refresh()
  }, BEAT_MS).unref()
  return {
    nowMs: () => Math.floor(offsetMs + performance.now()),
    onDecided: (listener: (actionId: string) => void) => void listeners.add(listener),
    close: () => {
      closed = true
      clearTimeout(timer)
      return connection.close()
    },
  }
}
