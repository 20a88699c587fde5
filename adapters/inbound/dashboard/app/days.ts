/** The start of a day on the person's own clock, which is the one that every screen shows. "" for no day. */
export const midnight = (day: string, daysLater = 0): string => {
  const date = new Date(`${day}T00:00`)
  date.setDate(date.getDate() + daysLater)
  return date.toJSON() ?? ""
}

/** The day of an instant on that clock, as a date field holds it. */
export const dayOf = (iso: string): string => {
  const date = new Date(iso)
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON().slice(0, 10)
}
