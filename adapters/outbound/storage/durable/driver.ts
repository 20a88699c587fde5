import { type Driver, type Param, type Row, typedError } from "../sql/driver.ts"
import { MIGRATIONS } from "../sql/migrate.ts"

/** The part of a Durable Object's storage that we use. */
export interface ObjectStorage {
  readonly sql: { exec(text: string, ...params: ReadonlyArray<Param>): { toArray(): Array<Row> } }
  readonly kv: { get(key: string): unknown; put(key: string, value: unknown): void }
  transactionSync<A>(work: () => A): A
}

/** An object may not use `PRAGMA user_version`, so its format is kept under this key, in the same transaction. */
const FORMAT = "format"

const migrate = (storage: ObjectStorage): void => {
  const format = Number(storage.kv.get(FORMAT) ?? 0)
  if (format > MIGRATIONS.length) {
    throw new Error(
      `the Durable Object was written by a newer SpendGate (format ${format}; this one reads up to ${MIGRATIONS.length}), so upgrade SpendGate`,
    )
  }
  if (format === MIGRATIONS.length) return
  storage.transactionSync(() => {
    for (const migration of MIGRATIONS.slice(format)) storage.sql.exec(migration)
    storage.kv.put(FORMAT, MIGRATIONS.length)
  })
}

/** What Cloudflare says of an object's SQLite: it bills each row that is read, and caps a row's size. */
export const OBJECT_LIMITS = { metered: true, maxRowBytes: 2_000_000 }

/**
 * Makes or migrates the object's own database. Statements run with nothing between them, so a batch is one snapshot.
 * A write returns before it is on disk, but the runtime lets nothing leave the object until it is.
 */
export const objectDriver = (storage: ObjectStorage): Driver => {
  migrate(storage)
  const rowsOf = ({ text, params }: Parameters<Driver["readOne"]>[0]) => storage.sql.exec(text, ...params).toArray()
  return {
    ...OBJECT_LIMITS,
    readOne: async (statement) => rowsOf(statement)[0],
    read: async (statements) => statements.map(rowsOf),
    scan: async (statements) => {
      // The object has one thread. This lets spends in between the pages of a long read.
      await new Promise((resolve) => setTimeout(resolve))
      return statements.map(rowsOf)
    },
    write: async (statements) => {
      try {
        return storage.transactionSync(() => statements.map((statement) => rowsOf(statement)[0]))
      } catch (error) {
        throw typedError(error)
      }
    },
  }
}
