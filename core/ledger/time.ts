export const MINUTE_MS = 60_000
export const HOUR_MS = 3_600_000
export const DAY_MS = 86_400_000

const formatted = new Map<number, string>()

/** Formatting is slow, and replies keep showing the same few times: now, and when each budget resets. */
export const isoTime = (ms: number): string => {
  if (formatted.size > 64) formatted.clear()
  const text = formatted.get(ms) ?? new Date(ms).toISOString()
  formatted.set(ms, text)
  return text
}

export const isoTimeOrNull = (ms: number | null): string | null => (ms === null ? null : isoTime(ms))

export const utcDay = (ms: number): string => isoTime(Math.floor(ms / DAY_MS) * DAY_MS).slice(0, 10)

export const nextUtcMidnight = (ms: number): number => ms - (ms % DAY_MS) + DAY_MS
