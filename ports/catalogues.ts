import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { InvalidInput, StorageUnavailable } from "./model/errors.ts"

/** What tells one stored catalogue from another, and is cheap to read. */
export interface Edition {
  readonly digest: string
  readonly storedAtMs: number
  /** Its paid models, and the changes of their prices. */
  readonly entries: number
}

export interface StoredCatalogue {
  readonly edition: Edition
  /** JSON, all in ASCII, so that a store may cut it anywhere. */
  readonly text: string
}

/** The price catalogue that an owner has stored. It is kept beside the ledger, since every spend reads the settings. */
export class Catalogues extends Context.Tag("spendgate/Catalogues")<
  Catalogues,
  {
    readonly edition: Effect.Effect<Edition | null, StorageUnavailable>
    readonly load: Effect.Effect<StoredCatalogue | null, StorageUnavailable>
    /** Replaces the one before, wholly or not at all. Null leaves none. */
    readonly replace: (catalogue: StoredCatalogue | null) => Effect.Effect<void, StorageUnavailable>
  }
>() {}

/** A catalogue that can be used. Its paid models are compared with those in force, each named `provider/model`. */
export interface Reviewed extends Pick<StoredCatalogue, "text">, Pick<Edition, "entries"> {
  readonly added: ReadonlyArray<string>
  readonly repriced: ReadonlyArray<string>
}

/** What an owner's questions about prices need, beyond what a call does. */
export class CatalogueReader extends Context.Tag("spendgate/CatalogueReader")<
  CatalogueReader,
  {
    readonly review: (document: unknown) => Effect.Effect<Reviewed, InvalidInput>
    readonly builtIn: Effect.Effect<{
      readonly name: string
      readonly entries: number
      /** The models that are priced beside it. */
      readonly supplement: ReadonlyArray<string>
    }>
    /** Whose model this is, going by its name. */
    readonly makerOf: (model: string) => Effect.Effect<string | null>
  }
>() {}
