/** A store's format is how many migrations it has had. */
export const knownFormat = (format: number, newest: number): number => {
  if (format <= newest) return format
  throw new Error(
    `it was written by a newer SpendGate (format ${format}; this one reads up to ${newest}), so upgrade SpendGate`,
  )
}
