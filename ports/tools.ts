import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type { JsonObject } from "./model/fields.ts"

/** A tool server gave no result. The message names no address and no credential, so an agent may read it. */
export class ToolServerFailed extends Data.TaggedError("ToolServerFailed")<{
  readonly message: string
  /** The server's own JSON-RPC error, if it answered with one. */
  readonly refusal?: { readonly code: number; readonly message: string; readonly data?: unknown }
}> {}

/** What a server says of itself. */
export interface ToolServerIdentity {
  readonly serverInfo: JsonObject
  readonly capabilities: JsonObject
  readonly instructions?: string | undefined
}

export interface Progress {
  readonly progress: number
  readonly total?: number | undefined
  readonly message?: string | undefined
}

export interface Listeners {
  readonly onProgress?: (progress: Progress) => void
  /** Told the method of each notification that a list has changed, since the last request or during this one. */
  readonly onChange?: (method: string) => void
}

export interface Calling extends Listeners {
  /** Called as soon as the server may have the call, and never once the call has ended. */
  readonly onSent: () => void
  /** Worth a round trip to learn first that the server is still there. */
  readonly costly: boolean
}

/** One key's own session with one server, opened when it is first needed. To interrupt a request cancels it. */
export interface ToolSession {
  /** Whether the server is known to be there, with no need to ask. */
  readonly isReady: () => boolean
  readonly connect: Effect.Effect<ToolServerIdentity, ToolServerFailed>
  /** Any request that changes nothing. */
  readonly read: (method: string, params: JsonObject, to?: Listeners) => Effect.Effect<JsonObject, ToolServerFailed>
  /** Sends the call at most once. */
  readonly call: (name: string, args: JsonObject, calling: Calling) => Effect.Effect<JsonObject, ToolServerFailed>
}

export interface ToolUpstream {
  readonly name: string
  readonly merchant: string
  readonly sessionOf: (keyId: string) => ToolSession
}

/** The MCP servers that the operator has put behind the gate. */
export interface ToolServers {
  readonly byName: ReadonlyMap<string, ToolUpstream>
  /** Ends every session, and every child process. */
  readonly close: () => Promise<void>
}
