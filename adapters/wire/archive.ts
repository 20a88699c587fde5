import * as Schema from "effect/Schema"
import { Whole } from "../../ports/model/fields.ts"
import { Maybe, Strings, Time } from "./common.ts"

const Count = Whole(0, Number.MAX_SAFE_INTEGER)

const Cells = Schema.Array(Schema.Unknown).annotations({ description: "Text, whole numbers and nulls." })

const TABLE = { name: Schema.String, columns: Strings }

export const Rows = Schema.Struct({ table: Schema.String, rows: Schema.Array(Cells) })

const Position = Schema.Struct({ sequence: Schema.Number, stamp: Schema.String, generation: Schema.String })

export const OutlineReply = Schema.Struct({
  tables: Schema.Array(Schema.Struct({ ...TABLE, history: Schema.Boolean })),
  position: Position,
})

export const PageRequest = Schema.Struct({ table: Schema.String, after: Maybe(Cells) })
export const PageReply = Schema.Struct({ rows: Schema.Array(Cells), after: Maybe(Cells) })

export const ChangesRequest = Schema.Struct({ after: Count })
export const ChangesReply = Schema.Struct({ changed: Schema.Array(Rows), position: Position, behind: Schema.Number })

const Tables = Schema.Array(Schema.Struct(TABLE))

export const BeginRequest = Schema.Struct({ tables: Tables, largest_row_bytes: Count })
export const BeginReply = Schema.Struct({ token: Schema.String, last: Strings })

const STEP = { token: Schema.String, step: Count }

export const LoadRequest = Schema.Struct({ ...STEP, ...Rows.fields })
export const FinishRequest = Schema.Struct({ ...STEP, last: Schema.Array(Rows) })
export const StepReply = Schema.Struct({ step: Schema.Number })

/** An archive is gzipped JSON lines: a header, any number of `Rows`, and an ending. */
export const ARCHIVE = { format: "spendgate-archive", version: 1 } as const

/** All that every version's header is sure to have. */
export const AnyHeader = Schema.Struct({ format: Schema.Literal(ARCHIVE.format), version: Schema.Number })
export const Header = Schema.Struct({ ...AnyHeader.fields, tables: Tables })

export const Ending = Schema.Struct({
  exported_at: Time,
  /** Of the last journal entry that the archive has. */
  sequence: Schema.Number,
  /** Of every line before this one. */
  sha256: Schema.String,
})
