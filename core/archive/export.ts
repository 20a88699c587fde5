import type { Cells, Changes, Outline, Position, RowPage, Rows, Table } from "../../ports/archive.ts"
import { Conflict } from "../../ports/model/errors.ts"

/** A store, near or far. No two calls share a snapshot. */
export interface Source {
  readonly outline: () => Promise<Outline>
  readonly page: (table: string, after: Cells | null) => Promise<RowPage>
  readonly changes: (afterSequence: number) => Promise<Changes>
}

export interface Sink {
  /** Drops whatever was written before. */
  readonly start: (tables: ReadonlyArray<Table>) => Promise<void>
  readonly write: (rows: Rows) => Promise<void>
  /** Gives a way to drop whatever is written from now on. */
  readonly mark: () => () => Promise<void>
}

const MAX_STARTS = 5
const MAX_SETTINGS_COPIES = 20
const MAX_ROUNDS_WITHOUT_GAIN = 50

const gaveUp = (why: string) =>
  new Conflict({ code: "changed_meanwhile", message: `${why}, so the export gave up. Run it again at a quieter time.` })

const copy = async (source: Source, sink: Sink, tables: ReadonlyArray<Table>) => {
  for (const { name: table } of tables) {
    let after: Cells | null = null
    do {
      const page: RowPage = await source.page(table, after)
      await sink.write({ table, rows: page.rows })
      after = page.after
    } while (after !== null)
  }
}

/** Follows the journal until one read takes in its last entry. */
const catchUp = async (source: Source, sink: Sink, tables: ReadonlyArray<Table>, from: Position): Promise<Position> => {
  let [at, nearest, rounds] = [from, Number.POSITIVE_INFINITY, 0]
  while (rounds++ < MAX_ROUNDS_WITHOUT_GAIN) {
    const { changed, position, behind } = await source.changes(at.sequence)
    for (const rows of changed) if (tables.some(({ name }) => name === rows.table)) await sink.write(rows)
    if (behind === 0 || position.generation !== from.generation) return position
    if (behind < nearest) [nearest, rounds] = [behind, 0]
    at = position
  }
  throw gaveUp("Spends came in faster than they could be copied")
}

/** Null if history was dropped meanwhile. */
const exportOnce = async (source: Source, sink: Sink): Promise<Position | null> => {
  const { tables, position: start } = await source.outline()
  const [history, rest] = [tables.filter(({ history }) => history), tables.filter(({ history }) => !history)]
  await sink.start(tables.map(({ name, columns }) => ({ name, columns })))
  await copy(source, sink, history)
  for (let at = start, copies = 0; copies < MAX_SETTINGS_COPIES; copies++) {
    at = await catchUp(source, sink, history, at)
    if (at.generation !== start.generation) return null
    const undo = sink.mark()
    await copy(source, sink, rest)
    const end = await catchUp(source, sink, tables, at)
    if (end.generation !== start.generation) return null
    if (end.stamp === at.stamp) return end
    await undo()
  }
  throw gaveUp("The keys, budgets or policy kept changing")
}

/**
 * Copies a store as it stands at the position returned, with no snapshot and no lock.
 *
 * Each table is paged through, and then the journal is followed from before the first page, reading again each row that
 * an entry wrote. So every row is last read after its last change, and the final read is the point in time. Two things
 * change rows that the journal does not name. An edit of the settings does, but not in history: so the other tables go
 * last, and are copied again if there was one. Dropping old history does, and then everything starts again.
 */
export const exportStore = async (source: Source, sink: Sink): Promise<Position> => {
  for (let starts = 0; starts < MAX_STARTS; starts++) {
    const position = await exportOnce(source, sink)
    if (position !== null) return position
  }
  throw gaveUp("Old records kept being dropped")
}
