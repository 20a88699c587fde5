import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { Ledger } from "../../../../ports/ledger.ts"
import type { Storage } from "../../../../ports/storage.ts"
import { type Driver, Refused, type Row, type Sql } from "../sql/driver.ts"
import { withRetries } from "../sql/retry.ts"
import { makeSqlStorage } from "../sql/storage.ts"
import { OBJECT_LIMITS } from "./driver.ts"

export interface Query {
  readonly kind: "read" | "scan" | "write"
  readonly statements: ReadonlyArray<Pick<Sql, "text" | "params">>
}

/** A thrown error loses its class on the way, so a refusal travels as a value. Whatever is thrown is an outage. */
export type QueryOutcome =
  | { readonly rows: ReadonlyArray<ReadonlyArray<Row> | Row | undefined> }
  | { readonly refusedBy: Refused["by"]; readonly message: string }

/** The object's end of `remoteDriver`. */
export const answerQuery = async (driver: Driver, { kind, statements }: Query): Promise<QueryOutcome> => {
  try {
    return { rows: await driver[kind](statements as ReadonlyArray<Sql>) }
  } catch (error) {
    if (error instanceof Refused) return { refusedBy: error.by, message: error.message }
    throw error
  }
}

/** The object's database, from outside it. A batch is one call. */
export const remoteDriver = (send: (query: Query) => Promise<QueryOutcome>): Driver => {
  const run = async <Result>(kind: Query["kind"], statements: ReadonlyArray<Sql>) => {
    const outcome = await send({ kind, statements: statements.map(({ text, params }) => ({ text, params })) })
    if ("refusedBy" in outcome) throw new Refused(outcome.refusedBy, outcome.message)
    return outcome.rows as ReadonlyArray<Result>
  }
  const read: Driver["read"] = (statements) => withRetries(() => run<ReadonlyArray<Row>>("read", statements))
  return {
    ...OBJECT_LIMITS,
    read,
    readOne: async (statement) => (await read([statement]))[0]?.[0],
    scan: (statements) => withRetries(() => run<ReadonlyArray<Row>>("scan", statements)),
    write: (statements) => run<Row | undefined>("write", statements),
  }
}

export interface RemoteObject {
  readonly query: (query: Query) => Promise<QueryOutcome>
  readonly decided: (actionId: string, withinMs: number) => Effect.Effect<void, unknown>
}

const UNTIL_IT_IS_BACK = Schedule.union(Schedule.exponential("100 millis"), Schedule.spaced("10 seconds"))

/** Every port of the object's store, from outside it. A wait is kept in the object, where decisions are made. */
export const remoteStorage = ({ query, decided }: RemoteObject): Context.Context<Storage> => {
  const storage = makeSqlStorage(remoteDriver(query))
  return Context.add(storage, Ledger, {
    ...Context.get(storage, Ledger),
    decided: (actionId, withinMs) =>
      decided(actionId, withinMs).pipe(Effect.retry(UNTIL_IT_IS_BACK), Effect.timeout(withinMs), Effect.ignore),
  })
}
