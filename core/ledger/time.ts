export const MINUTE_MS = 60_000
export const HOUR_MS = 3_600_000
export const DAY_MS = 86_400_000

export const isoTime = (ms: number): string => new Date(ms).toISOString()

export const isoTimeOrNull = (ms: number | null): string | null => (ms === null ? null : isoTime(ms))

export const utcDay = (ms: number): string => isoTime(ms).slice(0, 10)

export const nextUtcMidnight = (ms: number): number => ms - (ms % DAY_MS) + DAY_MS
