import type * as Schema from "effect/Schema"
import type { Deed } from "../../core/access/authority.ts"

/** One route's declaration. Validation, the OpenAPI document and the typed client all come from it. */
export interface Endpoint {
  readonly id: string
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE"
  /** `:name` is a path parameter. */
  readonly path: `/${string}`
  readonly summary: string
  /** `public` routes need no key, though some read one. */
  readonly access: "public" | "agent" | "owner"
  /** What a person must be allowed, on an `owner` route. With none stated, only an owner gets in. */
  readonly deed?: Deed
  readonly query?: Schema.Schema.AnyNoContext
  readonly body?: Schema.Schema.AnyNoContext
  readonly reply?: Schema.Schema.AnyNoContext
  /** 200 unless given. */
  readonly status?: number
  /** For a reply that is not JSON. */
  readonly contentType?: string
}

export const deedOf = ({ access, deed = "configure" }: Endpoint): Deed => (access === "agent" ? "spend" : deed)

export const endpoint = <const E extends Endpoint>(declaration: E): E => declaration

export type Decoded<E extends Endpoint, K extends "query" | "body" | "reply"> = E[K] extends { readonly Type: infer A }
  ? A
  : undefined

export type Encoded<E extends Endpoint, K extends "query" | "body" | "reply"> = E[K] extends {
  readonly Encoded: infer I
}
  ? I
  : undefined
