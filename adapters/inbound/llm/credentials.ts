import type { Incoming } from "../http/message.ts"

export interface Credentials {
  /** The caller's SpendGate key. */
  readonly secret: string | undefined
  /** A provider key of the caller's own, to use in place of the server's. */
  readonly ownKey: string | undefined
}

const isOurs = (key: string) => key.startsWith("sg_")

/** A client may fill two key headers, one of them with a leftover, so ours is picked out by its prefix. */
export const credentialsOf = (incoming: Incoming): Credentials => {
  const offered = [
    /^bearer +(\S+) *$/i.exec(incoming.header("authorization") ?? "")?.[1],
    ...["x-api-key", "api-key", "x-goog-api-key"].map((name) => incoming.header(name)?.trim()),
  ].filter((key): key is string => Boolean(key))
  const apart = incoming.header("x-nullspend-key")?.trim()
  return apart
    ? { secret: apart, ownKey: offered.find((key) => !isOurs(key)) }
    : { secret: offered.find(isOurs) ?? offered[0], ownKey: undefined }
}
