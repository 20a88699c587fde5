import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Conflict, InvalidInput, StorageUnavailable } from "./model/errors.ts"
import type { JournalEntry } from "./model/journal.ts"

/** One value for each column of its table. Only a store knows what they mean. */
export type Cells = ReadonlyArray<unknown>

/** Each row replaces any earlier one with its key. */
export interface Rows {
  readonly table: string
  readonly rows: ReadonlyArray<Cells>
}

export interface Table {
  readonly name: string
  readonly columns: ReadonlyArray<string>
}

/** Where a store stood at the moment of a read. */
export interface Position {
  /** Of the last journal entry that the read covers. */
  readonly sequence: number
  /** Moves with every edit of the settings, which can rewrite any table that is not history. */
  readonly stamp: string
  /** Moves whenever history is dropped or replaced, which no journal entry tells. */
  readonly generation: string
}

export interface Outline {
  /** While the generation stands, a `history` table changes only in the rows that journal entries name. */
  readonly tables: ReadonlyArray<Table & { readonly history: boolean }>
  readonly position: Position
}

export interface RowPage {
  readonly rows: ReadonlyArray<Cells>
  /** Null on the last page. */
  readonly after: Cells | null
}

/** Some journal entries and, from the same snapshot, every row that they wrote. */
export interface Changes {
  readonly changed: ReadonlyArray<Rows>
  readonly position: Position
  /** How far the snapshot's last entry is beyond these. */
  readonly behind: number
}

/** What an archive asks of the store that takes it. */
export interface Contents {
  readonly tables: ReadonlyArray<Table>
  readonly largestRowBytes: number
}

export interface Begun {
  /** Only the latest import's is accepted. */
  readonly token: string
  /** The tables whose rows must wait for `finish`, since a running server would act on them. */
  readonly last: ReadonlyArray<string>
}

/** Steps are numbered from 1, so that one that is lost or late cannot pass unseen. The latest may be repeated. */
export interface Step {
  readonly token: string
  readonly step: number
}

export interface Occupancy {
  readonly hasKeys: boolean
  /** An import is unfinished, and whoever began it has no stored key. */
  readonly abandoned: boolean
  /** The time of the last journal entry. */
  readonly clockMs: number
}

type Outcome<A> = Effect.Effect<A, Conflict | InvalidInput | StorageUnavailable>

/** A store's rows, in a form that every other store takes. The secret that signs sign-ins is not among them. */
export class Archive extends Context.Tag("spendgate/Archive")<
  Archive,
  {
    readonly outline: Outcome<Outline>
    readonly page: (table: string, after: Cells | null) => Outcome<RowPage>
    readonly changes: (afterSequence: number) => Outcome<Changes>
    readonly occupancy: Outcome<Occupancy>
    /**
     * Empties a store that has no spends or budgets, or an unfinished import, of all but the importer's key.
     * From then until `finish`, the ledger can be neither read nor written, and no notice is sent.
     */
    readonly begin: (importerId: string, contents: Contents) => Outcome<Begun>
    readonly load: (step: Step, rows: Rows) => Outcome<void>
    /** Opens the store again, frozen by this entry, under a settings version that it never had. */
    readonly finish: (
      step: Step,
      last: ReadonlyArray<Rows>,
      entry: Omit<JournalEntry, "settingsVersion">,
    ) => Outcome<void>
  }
>() {}
