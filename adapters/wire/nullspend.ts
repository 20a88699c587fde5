export const API_VERSION = "2026-04-01"

const PREFIXES = new Map([
  ["api_key", "ns_key_"],
  ["user", "ns_usr_"],
])

/** Key and user ids are shown with a prefix, and stored without. */
export const shownEntityId = (entityType: string, id: string): string =>
  id === "*" ? id : `${PREFIXES.get(entityType) ?? ""}${id}`

export const bareEntityId = (entityType: string, id: string): string => {
  const prefix = PREFIXES.get(entityType) ?? ""
  return id.startsWith(prefix) ? id.slice(prefix.length) : id
}

export const isPrefixedUuid = (prefix: string, id: string): boolean =>
  id.startsWith(prefix) && /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(id.slice(prefix.length))

/** NullSpend's clients send "unknown" for "mine", and show key and user ids with a prefix. */
export const entityNamed = (id: string): string | null =>
  id === "unknown" ? null : bareEntityId("user", bareEntityId("api_key", id))
