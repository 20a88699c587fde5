import * as Effect from "effect/Effect"
import { bodyCutOff, type Incoming, SMALL_BODY, tooLarge } from "./message.ts"

type Body = Uint8Array<ArrayBuffer> | "BodyTooLarge" | "InvalidInput"

/** A request as Workers RPC can carry it, which costs less than a second `fetch`. */
export interface Forwarded extends Pick<Incoming, "method" | "origin" | "path" | "search" | "address"> {
  readonly headers: ReadonlyMap<string, string>
  /** A small one travels with the request. A larger one is called for, once the route has checked the key. */
  readonly body: Body | ((limit: number) => Promise<Body>)
}

export const forwardedFrom = (incoming: Incoming): Effect.Effect<Forwarded> => {
  const { method, origin, path, search, address } = incoming
  const headers = new Map(incoming.headers())
  const read = (limit: number) => Effect.catchAll(incoming.bytes(limit), ({ _tag }) => Effect.succeed(_tag))
  const body: Effect.Effect<Forwarded["body"]> =
    method === "GET" || Number(headers.get("content-length")) <= SMALL_BODY
      ? read(SMALL_BODY)
      : Effect.succeed((limit) => Effect.runPromise(read(limit)))
  return Effect.map(body, (body) => ({ method, origin, path, search, address, headers, body }))
}

export const incomingOf = ({ headers, body, ...request }: Forwarded): Incoming => ({
  ...request,
  header: (name) => headers.get(name),
  headers: () => headers,
  bytes: (limit) =>
    Effect.flatMap(
      typeof body === "function"
        ? Effect.tryPromise({ try: () => body(limit), catch: bodyCutOff })
        : Effect.succeed(body),
      (bytes): ReturnType<Incoming["bytes"]> => {
        if (bytes === "InvalidInput") return Effect.fail(bodyCutOff())
        return bytes === "BodyTooLarge" || bytes.length > limit ? Effect.fail(tooLarge(limit)) : Effect.succeed(bytes)
      },
    ),
})
