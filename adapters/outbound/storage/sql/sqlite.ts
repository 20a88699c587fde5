import { setTimeout as sleep } from "node:timers/promises"
import Database from "libsql"
import { type Driver, Refused, type Row, type Sql, typedError } from "./driver.ts"
import { migrate } from "./migrate.ts"
import { sqliteReaders } from "./sqlite-readers.ts"

/** How long one write waits for another process's lock. */
const LOCK_WAIT_MS = 2000
const OPEN_WAIT_MS = 10_000

/** How long an unhurried write waits for another, whose sync it can share. */
const COMPANY_WAIT_MS = 5

const isBusy = (error: unknown) => /database (table )?is locked/.test(String(error))

const isRefusal = (error: unknown) => typedError(error) instanceof Refused

/** SQLite's own busy handler would stall the event loop, and with it every request that needs no lock. */
const whenUnlocked = async <A>(work: () => A, withinMs: number): Promise<A> => {
  for (const deadline = performance.now() + withinMs; ; await sleep(1 + Math.random() * 4)) {
    try {
      return work()
    } catch (error) {
      if (!isBusy(error) || performance.now() > deadline) throw error
    }
  }
}

/**
 * Moves the write-ahead log into the file, so that the file alone holds everything. SQLite would do this as its last
 * connection closes, but libsql keeps a connection open for as long as any statement made on it is uncollected.
 */
const emptyLog = (database: Database.Database, warn: (message: string) => void): Promise<void> =>
  whenUnlocked(() => {
    // The first does the copying without locking out other processes' writes.
    database.exec("PRAGMA wal_checkpoint(PASSIVE)")
    const { busy } = database.prepare("PRAGMA wal_checkpoint(TRUNCATE)").get() as { readonly busy: number }
    if (busy !== 0) throw new Error("database is locked")
  }, LOCK_WAIT_MS).catch((error: Error) =>
    warn(`recent writes may be only in the database's -wal file: ${error.message}`),
  )

interface Queued {
  readonly statements: ReadonlyArray<Sql>
  readonly resolve: (rows: ReadonlyArray<Row | undefined>) => void
  readonly reject: (error: unknown) => void
}

export interface SqliteDriver extends Driver {
  readonly close: (warn?: (message: string) => void) => Promise<void>
}

const driverOn = (database: Database.Database): SqliteDriver => {
  const prepared = new Map<string, { readonly statement: Database.Statement; readonly reader: boolean }>()
  const run = <A>(
    { text, params }: Sql,
    use: (statement: Database.Statement, params: unknown, reader: boolean) => A,
  ): A => {
    let entry = prepared.get(text)
    if (entry === undefined) {
      const statement = database.prepare(text)
      entry = { statement, reader: statement.reader }
      prepared.set(text, entry)
    }
    return use(entry.statement, params, entry.reader)
  }
  const step = (query: Sql) =>
    run(query, (statement, params, reader) => {
      if (reader) return statement.get(params) as Row | undefined
      statement.run(params)
      return undefined
    })

  const inTransaction = <A>(begin: string, work: () => A): A => {
    database.exec(begin)
    try {
      const result = work()
      database.exec("COMMIT")
      return result
    } finally {
      if (database.inTransaction) database.exec("ROLLBACK")
    }
  }

  /** A batch that breaks a constraint is undone alone. Any other error may have hurt the transaction, so it fails all. */
  const runBatch = ({ statements, resolve, reject }: Queued): (() => void) => {
    database.exec("SAVEPOINT batch")
    try {
      const rows = statements.map(step)
      database.exec("RELEASE batch")
      return () => resolve(rows)
    } catch (error) {
      if (!isRefusal(error)) throw error
      database.exec("ROLLBACK TO batch; RELEASE batch")
      return () => reject(typedError(error))
    }
  }

  /** Savepoints cost more than the statements between them, so they are used only once some batch has been refused. */
  const commitAll = (batches: ReadonlyArray<Queued>): ReadonlyArray<() => void> => {
    try {
      const results = inTransaction("BEGIN IMMEDIATE", () => batches.map(({ statements }) => statements.map(step)))
      return batches.map(
        ({ resolve }, index) =>
          () =>
            resolve(results[index] ?? []),
      )
    } catch (error) {
      if (!isRefusal(error)) throw error
      return inTransaction("BEGIN IMMEDIATE", () => batches.map(runBatch))
    }
  }

  // Batches that arrive together share one transaction, and so one sync to disk. None is answered before that sync.
  let queue: Array<Queued> = []
  let flushing: Promise<void> | undefined
  const flush = async () => {
    await new Promise(setImmediate)
    try {
      const answers = await whenUnlocked(() => commitAll(queue), LOCK_WAIT_MS)
      for (const answer of answers) answer()
      queue = queue.slice(answers.length)
    } catch (error) {
      for (const { reject } of queue.splice(0)) reject(error)
    }
    flushing = queue.length > 0 ? flush() : undefined
  }

  const flushSoon = () => {
    if (queue.length > 0) flushing ??= flush()
  }

  const read: Driver["read"] = (queries) =>
    whenUnlocked(
      () =>
        inTransaction("BEGIN", () =>
          queries.map((query) => run(query, (statement, params) => statement.all(params) as Array<Row>)),
        ),
      LOCK_WAIT_MS,
    )
  // No other connection can see a database that has no file.
  const { file } = database.prepare("PRAGMA database_list").get([]) as { readonly file: string }
  const readers = file === "" ? undefined : sqliteReaders(file)

  return {
    metered: false,
    maxRowBytes: 32_000_000,
    readOne: (query) => whenUnlocked(() => step(query), LOCK_WAIT_MS),
    read,
    scan: readers?.scan ?? read,
    write: (statements, unhurried) =>
      new Promise((resolve, reject) => {
        queue.push({ statements, resolve, reject })
        if (unhurried) setTimeout(flushSoon, COMPANY_WAIT_MS)
        else flushSoon()
      }),
    close: async (warn = (message) => console.warn(`spendgate: ${message}`)) => {
      flushSoon()
      while (flushing !== undefined) await flushing
      await readers?.close()
      if (database.open) await emptyLog(database, warn)
      prepared.clear()
      database.close()
    },
  }
}

/** Opens the file, making or migrating it as needed. Safe when several processes do so at once. */
export const openSqlite = async (path: string): Promise<SqliteDriver> => {
  const database = new Database(path)
  try {
    await whenUnlocked(() => {
      database.exec(
        "PRAGMA busy_timeout = 0; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000",
      )
      migrate(database)
    }, OPEN_WAIT_MS)
  } catch (error) {
    database.close()
    throw error
  }
  return driverOn(database)
}
