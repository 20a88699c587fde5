/** Makes recorded commits those of another spend. Ids keep their order, and the idempotency key is random, as real ones are. */
export const renewed = (commits, turn) => {
  const [tail, key] = [turn.toString(16).padStart(12, "0"), `spend:${crypto.randomUUID()}`]
  return commits.map((commit) => {
    const [entryId] = commit[0].params
    const renew = (value) => {
      if (typeof value !== "string") return value
      if (value === entryId || value.startsWith("spd_")) return value.slice(0, -12) + tail
      return value.startsWith("spend:") ? key : value
    }
    return commit.map(({ text, params }) => ({ text, params: params.map(renew) }))
  })
}
