import { type Driver, type Row, type Sql, typedError } from "./driver.ts"
import { withRetries } from "./retry.ts"

/** The part of Cloudflare's D1 binding that we use. */
export interface D1Statement {
  bind(...values: Array<unknown>): D1Statement
}

export interface D1Binding {
  prepare(query: string): D1Statement
  batch(statements: Array<D1Statement>): Promise<ReadonlyArray<{ readonly results: ReadonlyArray<unknown> }>>
}

/** A batch is one transaction and one billed call. The migrations must have been applied with wrangler. */
export const d1Driver = (database: D1Binding): Driver => {
  const batch = async (statements: ReadonlyArray<Sql>) => {
    const outcomes = await database.batch(statements.map(({ text, params }) => database.prepare(text).bind(...params)))
    return outcomes.map(({ results }) => results as ReadonlyArray<Row>)
  }
  const read = (statements: ReadonlyArray<Sql>) => withRetries(() => batch(statements))
  return {
    metered: true,
    maxRowBytes: 2_000_000,
    read,
    scan: read,
    readOne: async (statement) => (await read([statement]))[0]?.[0],
    write: (statements) =>
      batch(statements).then(
        (results) => results.map((rows) => rows[0]),
        (error) => Promise.reject(typedError(error)),
      ),
  }
}
