import type pg from "pg"
import type { Param, Row, Sql } from "../sql/driver.ts"
import { type Statement, valuesOf } from "./statement.ts"

/** The rows of each statement that ran. With an `error`, the next one failed, or else the commit or the connection. */
export interface Outcome {
  readonly results: ReadonlyArray<ReadonlyArray<Row>>
  readonly error?: Error
}

interface Field {
  readonly name: string
  readonly dataTypeID: number
}

const BOOLEAN = 16
/** bigint, smallint, integer, real, double precision and numeric. What is stored is always a safe integer. */
const NUMBERS = new Set([20, 21, 23, 700, 701, 1700])

const cellOf = ({ dataTypeID }: Field, text: string | null): Param =>
  text === null ? null : NUMBERS.has(dataTypeID) ? Number(text) : dataTypeID === BOOLEAN ? Number(text === "t") : text

const preparedOn = new WeakMap<pg.ClientBase, Set<string>>()

/**
 * Sends statements in one round trip. Unless one of them is BEGIN, they are one transaction, which Postgres ends
 * without hearing from us again. `client.query` would wait for each answer, and the head row would be locked meanwhile.
 */
export const fly = (client: pg.ClientBase, queries: ReadonlyArray<Sql>, statementOf: (query: Sql) => Statement) =>
  new Promise<Outcome>((resolve) => {
    const prepared = preparedOn.get(client) ?? new Set()
    preparedOn.set(client, prepared)
    const sent: Array<string> = []
    const results: Array<Array<Row>> = []
    let fields: ReadonlyArray<Field> = []
    let rows: Array<Row> = []
    const flight = {
      submit: (connection: pg.Connection) => {
        const parsed = new Set<string>()
        connection.stream.cork()
        for (const query of queries) {
          const { text, name } = statementOf(query)
          if (name === "" || !(prepared.has(name) || parsed.has(name))) {
            // A flight that failed may or may not have got as far as preparing it.
            connection.close({ type: "S", name }, true)
            connection.parse({ text, name, types: [] }, true)
            parsed.add(name)
          }
          connection.bind({ statement: name, values: valuesOf(query) }, true)
          connection.describe({ type: "P" }, true)
          connection.execute(null, true)
          sent.push(name)
        }
        connection.sync()
        connection.stream.uncork()
      },
      handleRowDescription: (message: { readonly fields: ReadonlyArray<Field> }) => {
        fields = message.fields
      },
      handleDataRow: (message: { readonly fields: ReadonlyArray<string | null> }) => {
        const row: Record<string, Param> = {}
        for (const [at, field] of fields.entries()) row[field.name] = cellOf(field, message.fields[at] ?? null)
        rows.push(row)
      },
      handleCommandComplete: () => {
        prepared.add(sent[results.length] ?? "")
        results.push(rows)
        rows = []
      },
      handleError: (error: Error) => resolve({ results, error }),
      handleReadyForQuery: () => resolve({ results }),
    }
    client.query(flight)
  })

export const resultsOf = ({ results, error }: Outcome): Outcome["results"] => {
  if (error !== undefined) throw error
  return results
}
