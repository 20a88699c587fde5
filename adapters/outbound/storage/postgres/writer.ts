import pg from "pg"
import { type Driver, Refused, type Row, raw, type Sql } from "../sql/driver.ts"
import { BY_KEY, connectionsFor } from "./connections.ts"
import { fly, type Outcome } from "./flight.ts"
import { named } from "./statement.ts"

/** Bounds how long one server keeps the others from the head row. */
const MAX_GROUP = 128

/** Each statement must see what was committed while it waited for the head row. No answer may come before the disk's. */
const SETTINGS = `${BY_KEY}; SET default_transaction_isolation = 'read committed';
  SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

const LOCK = raw("SELECT FROM head FOR UPDATE")
const [BEGIN, COMMIT] = [raw("BEGIN"), raw("COMMIT")]
const [SAVE, RELEASE, UNDO] = [raw("SAVEPOINT batch"), raw("RELEASE batch"), raw("ROLLBACK TO batch")]

type Batch = ReadonlyArray<Sql>
type Answer = ReadonlyArray<Row | undefined> | Refused

/** Classes 21, 22, 23 and 54 are a row given twice, a value that does not fit, a broken constraint, and a limit of size. */
const refusalIn = (error: Error): Refused => {
  if (!(error instanceof pg.DatabaseError && /^(21|22|23|54)/.test(error.code ?? ""))) throw error
  const { constraint } = error
  return new Refused(
    constraint === "guard_refused" ? "guard" : constraint === "journal_id_key" ? "repeat" : "other",
    error,
  )
}

/** The answers of the batches that ran whole. The first starts at `from`, and `gap` statements lie between two. */
const answersIn = ({ results }: Outcome, batches: ReadonlyArray<Batch>, from: number, gap: number): Array<Answer> => {
  const answers: Array<Answer> = []
  for (const { length } of batches) {
    if (from + length > results.length) break
    answers.push(results.slice(from, from + length).map(([row]) => row))
    from += length + gap
  }
  return answers
}

/**
 * Each batch under a savepoint, with one more round trip for each that is refused. A refusal is answered only once
 * the rest has committed: "repeat" vouches for a commit, which may be in this very group, or not yet on the standby.
 */
const commitEach = async (client: pg.Client, batches: ReadonlyArray<Batch>): Promise<ReadonlyArray<Answer>> => {
  const answers: Array<Answer> = []
  for (let opening = [BEGIN, LOCK]; ; opening = [UNDO, RELEASE]) {
    const rest = batches.slice(answers.length)
    const outcome = await fly(
      client,
      [...opening, ...rest.flatMap((batch) => [SAVE, ...batch, RELEASE]), COMMIT],
      named,
    )
    answers.push(...answersIn(outcome, rest, opening.length + 1, 2))
    if (outcome.error === undefined) return answers
    if (outcome.results.length <= opening.length || answers.length === batches.length) throw outcome.error
    answers.push(refusalIn(outcome.error))
  }
}

/** One round trip, unless some batch is refused. */
const commitAll = async (client: pg.Client, batches: ReadonlyArray<Batch>): Promise<ReadonlyArray<Answer>> => {
  const outcome = await fly(client, [LOCK, ...batches.flat()], named)
  if (outcome.error === undefined) return answersIn(outcome, batches, 1, 0)
  refusalIn(outcome.error)
  return commitEach(client, batches)
}

interface Queued {
  readonly statements: Batch
  readonly resolve: (rows: ReadonlyArray<Row | undefined>) => void
  readonly reject: (error: unknown) => void
}

/** The batches that arrive while one group commits are the next group, and share its lock and its sync to disk. */
export const postgresWriter = (url: string) => {
  const connection = connectionsFor(url, { name: "writes", max: 1, settings: SETTINGS, withinMs: 15_000 })
  const queue: Array<Queued> = []
  let flushing: Promise<void> | undefined
  const flush = async () => {
    await new Promise(setImmediate)
    const group = queue.splice(0, MAX_GROUP)
    try {
      const batches = group.map(({ statements }) => statements)
      const answers = await connection.use((client) => commitAll(client, batches))
      for (const [at, answer] of answers.entries()) {
        if (answer instanceof Refused) group[at]?.reject(answer)
        else group[at]?.resolve(answer)
      }
    } catch (error) {
      // Those behind fail too, or an outage would build a queue that no caller is still waiting on.
      for (const { reject } of [...group, ...queue.splice(0)]) reject(error)
    }
    flushing = queue.length > 0 ? flush() : undefined
  }

  const write: Driver["write"] = (statements) =>
    new Promise((resolve, reject) => {
      queue.push({ statements, resolve, reject })
      flushing ??= flush()
    })
  const close = async () => {
    while (flushing !== undefined) await flushing
    await connection.close()
  }
  return { write, close }
}
