import * as DateTime from "effect/DateTime"
import { MINUTE_MS } from "../../core/ledger/time.ts"

/** Clocks are only ever changed on the quarter hour. */
const QUARTER_MS = 15 * MINUTE_MS

const latest = new Map<string, { readonly quarter: number; readonly offsetMs: number }>()

/** What a clock in the zone shows, as if that were UTC. */
export const wallMs = (atMs: number, timeZone: string): number => {
  if (timeZone === "UTC") return atMs
  const quarter = Math.floor(atMs / QUARTER_MS)
  let known = latest.get(timeZone)
  if (known?.quarter !== quarter) {
    known = { quarter, offsetMs: DateTime.zonedOffset(DateTime.unsafeMakeZoned(quarter * QUARTER_MS, { timeZone })) }
    latest.set(timeZone, known)
  }
  return atMs + known.offsetMs
}
