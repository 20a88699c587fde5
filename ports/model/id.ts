export const ID_PREFIX = { spend: "spd_", action: "ns_act_", budget: "ns_bgt_", entry: "jnl_" } as const

type Kind = keyof typeof ID_PREFIX

const hex = (value: number, digits: number) => value.toString(16).padStart(digits, "0")

/** Sorts before every id made at or after `atMs`, and after every earlier one. */
export const firstIdAt = (kind: Kind, atMs: number): string => {
  const time = hex(Math.max(0, atMs), 12)
  return `${ID_PREFIX[kind]}${time.slice(0, 8)}-${time.slice(8)}`
}

let sequence = 0

/** A prefixed UUIDv7 of ledger time, so the primary key is also the time index. */
export const newId = (kind: Kind, atMs: number): string => {
  sequence = (sequence + 1) % 2 ** 26
  const order = `7${hex(sequence >> 14, 3)}-${hex(0x8000 | (sequence & 0x3fff), 4)}`
  // Joined, since a concatenation would keep every piece alive for as long as the id.
  return [firstIdAt(kind, atMs), order, crypto.randomUUID().slice(24)].join("-")
}
