import type { Change, CounterGuard, Receipt } from "../../../../ports/ledger.ts"
import { type Action, lapsesAtMs } from "../../../../ports/model/action.ts"
import { type Counter, NEVER } from "../../../../ports/model/budget.ts"
import { reportedAs, type Spend } from "../../../../ports/model/spend.ts"
import { MEASURES, type TotalsDelta } from "../../../../ports/model/totals.ts"
import { longKey, whole } from "./dialect.ts"
import { entryDoc, spendDoc } from "./documents.ts"
import { all, each, type Param, raw, Sql, sql } from "./driver.ts"
import { editStatements, rewindStatements } from "./edits.ts"
import { type Counted, stillCounted } from "./recount.ts"
import { CLOCK_MS, latestActionOf, pendingCountOf, TOTAL_MICROS } from "./standing.ts"

export const MEASURE_COLUMNS = MEASURES.map((measure) =>
  measure.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
)

/** A statement has room for this many bound values beside its own few: D1 allows 100 in all. */
const INLINE_PARAMS = 48

const shapes = new Map<number, Sql>()

const placeholders = (rows: number, columns: number): Sql => {
  const name = rows * 100 + columns
  const made = shapes.get(name) ?? raw(`(VALUES ${Array(rows).fill(`(${Array(columns).fill("?")})`)}) AS given`)
  shapes.set(name, made)
  return made
}

/** Rows to select from, as `column1`, `column2` and so on. A few are bound directly, which is faster; many travel as JSON. */
const rowsOf = (rows: ReadonlyArray<ReadonlyArray<Param>>, room = INLINE_PARAMS): Sql => {
  const columns = rows[0] ?? []
  if (rows.length * columns.length <= room) {
    const params: Array<Param> = []
    for (const row of rows) for (const value of row) params.push(value)
    return new Sql(placeholders(rows.length, columns.length).shape, params)
  }
  const read = columns.map((sample, index) => {
    const item = `value ->> ${index}`
    return `${typeof sample === "number" ? whole(item).text : item} AS column${index + 1}`
  })
  return sql`(SELECT ${raw(read.join())} FROM ${each(rows)}) AS given`
}

const countersWithin = (guards: ReadonlyArray<CounterGuard>): Sql => {
  const rows = guards.map((each) => [
    each.label,
    each.budgetId,
    each.startMs,
    each.minUsedMicros,
    each.maxUsedMicros,
    each.maxSpentMicros,
    each.maxAlertedPercent,
  ])
  return sql`NOT EXISTS (SELECT 1 FROM ${rowsOf(rows)}
    LEFT JOIN counters ON label = column1 AND budget_id = column2 AND start_ms = column3
    WHERE coalesce(spent_micros + held_micros - raised_micros, 0) NOT BETWEEN column4 AND column5
      OR coalesce(spent_micros, 0) > column6 OR coalesce(alerted_percent, 0) > column7)`
}

export const revisionsFollow = (table: string, records: ReadonlyArray<Pick<Spend, "id" | "revision">>): Sql =>
  sql`NOT EXISTS (SELECT 1 FROM ${rowsOf(
    records.map(({ id, revision }) => [id, revision]),
    4,
  )}
    LEFT JOIN ${raw(table)} ON id = column1 WHERE coalesce(revision, -1) <> column2 - 1)`

/** What the store itself knows about a change. */
interface Known {
  readonly counted?: Counted | undefined
  /** Of the settings that the change was planned on. After a restore, other settings may come to have their version. */
  readonly stamp?: string | undefined
}

/**
 * Appends the entry, moving the clock and the total, and aborts the batch unless every guard holds.
 * A repeat of a stored commit must fail on its id, and not on its guards, which are stale by then.
 */
const appendEntry = (change: Change, { counted, stamp }: Known): Sql => {
  const {
    entry,
    counterGuards = [],
    spends = [],
    receipts = [],
    action,
    latestAction,
    pendingBelow,
    totalMicros = 0,
  } = change
  const held = all([
    sql`(SELECT version FROM settings WHERE stamp = coalesce(${stamp}, stamp)) = ${entry.settingsVersion} AND ${CLOCK_MS} < ${change.validUntilMs ?? NEVER}
      AND ${TOTAL_MICROS} <= ${NEVER - Math.max(0, totalMicros)}`,
    counted && stillCounted(counted),
    counterGuards.length > 0 && countersWithin(counterGuards),
    latestAction &&
      sql`(SELECT id || ' ' || revision ${latestActionOf(latestAction.keyId, latestAction.fingerprint)})
        IS NOT DISTINCT FROM ${latestAction.seen && `${latestAction.seen.id} ${latestAction.seen.revision}`}`,
    pendingBelow && sql`${pendingCountOf(pendingBelow.keyId, entry.atMs)} < ${pendingBelow.count}`,
    spends.length > 0 && revisionsFollow("spends", spends),
    action && revisionsFollow("actions", [action]),
    receipts.length > 0 &&
      sql`NOT EXISTS (SELECT 1 FROM ${rowsOf(
        receipts.map(({ keyId, name }) => [keyId, name]),
        4,
      )}
        CROSS JOIN receipts WHERE key_id = column1 AND name = column2)`,
  ])
  return sql`INSERT INTO journal (id, guards_held, clock_ms, total_micros, has_notices, doc) VALUES (
    ${entry.id}, CASE WHEN ${held} THEN 1 ELSE (SELECT count(*) FROM journal WHERE id = ${entry.id}) END,
    max(${change.rewind ? 0 : CLOCK_MS}, ${entry.atMs}), ${TOTAL_MICROS} + CAST(${totalMicros} AS BIGINT),
    ${Number(entry.notices.length > 0)}, ${entryDoc(entry)})`
}

const carried = (column: string) => `iif(counters.start_ms = excluded.start_ms, counters.${column}, 0)`

const ADD_TO_COUNTER = raw(
  `${["spent_micros", "held_micros", "raised_micros"].map((column) => `${column} = ${carried(column)} + excluded.${column}`).join(", ")},
  alerted_percent = max(${carried("alerted_percent")}, excluded.alerted_percent), start_ms = excluded.start_ms, end_ms = excluded.end_ms`,
)

const addToCounters = (deltas: ReadonlyArray<Counter>): Sql => {
  const rows = deltas.map((each) => [
    each.label,
    each.budgetId,
    each.startMs,
    each.endMs,
    each.spentMicros,
    each.heldMicros,
    each.raisedMicros,
    each.alertedPercent,
  ])
  return sql`INSERT INTO counters SELECT * FROM ${rowsOf(rows)} WHERE true
    ON CONFLICT (label, budget_id) DO UPDATE SET ${ADD_TO_COUNTER}`
}

export const putSpends = (spends: ReadonlyArray<Spend>): Sql => {
  const rows = spends.map((spend) => {
    const { provider, model } = reportedAs(spend)
    return [
      spend.id,
      spend.revision,
      spend.keyId,
      spend.status,
      spend.amountMicros,
      provider,
      model,
      spend.actionId,
      spendDoc(spend),
    ]
  })
  return sql`INSERT INTO spends SELECT * FROM ${rowsOf(rows)} WHERE true ON CONFLICT (id) DO UPDATE SET revision = excluded.revision,
    status = excluded.status, amount_micros = excluded.amount_micros, provider = excluded.provider, model = excluded.model,
    action_id = excluded.action_id, doc = excluded.doc`
}

const putAction = (action: Action): Sql =>
  sql`INSERT INTO actions (id, revision, key_id, fingerprint, status, lapses_at_ms, doc)
    VALUES (${action.id}, ${action.revision}, ${action.keyId}, ${action.fingerprint}, ${action.status}, ${lapsesAtMs(action)}, ${JSON.stringify(action)})
    ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, status = excluded.status, lapses_at_ms = excluded.lapses_at_ms, doc = excluded.doc`

const adding = (table: string, key: Sql, columns: ReadonlyArray<string>) =>
  sql`ON CONFLICT (day, ${key}, estimated) DO UPDATE
    SET ${raw(columns.map((column) => `${column} = ${table}.${column} + excluded.${column}`).join(", "))}`

export const DAILY_KIND = longKey("kind")

const ADD_TO_DAY = adding("daily_totals", DAILY_KIND, MEASURE_COLUMNS)
const ADD_TO_TRACE = adding("trace_totals", raw("trace_id"), ["spent_micros", "requests"])

/** The columns of a table of totals that make its key. The rest are sums. */
const KEY_COLUMNS = 3

/** One row for each key, since Postgres lets a statement change a row only once. */
const summed = (rows: ReadonlyArray<ReadonlyArray<Param>>): ReadonlyArray<ReadonlyArray<Param>> => {
  if (rows.length === 1) return rows
  const byKey = new Map<string, ReadonlyArray<Param>>()
  for (const row of rows) {
    const key = JSON.stringify(row.slice(0, KEY_COLUMNS))
    const sums = byKey.get(key)?.map((value, at) => (at < KEY_COLUMNS ? value : Number(value) + Number(row[at])))
    byKey.set(key, sums ?? row)
  }
  return [...byKey.values()]
}

const addToTotals = (deltas: ReadonlyArray<TotalsDelta>): ReadonlyArray<Sql> => {
  const daily = deltas.map(({ day, kind, measures }) => [
    day,
    JSON.stringify([
      kind.keyId,
      kind.merchant,
      kind.provider,
      kind.model,
      kind.source,
      kind.eventType,
      ...(kind.keyTags ? [kind.keyTags] : []),
    ]),
    Number(kind.estimated),
    ...MEASURES.map((measure) => measures[measure]),
  ])
  const traced = deltas.flatMap(({ day, traceId, kind, measures }) =>
    traceId === null ? [] : [[day, traceId, Number(kind.estimated), measures.spentMicros, measures.requests]],
  )
  const statements = [sql`INSERT INTO daily_totals SELECT * FROM ${rowsOf(summed(daily))} WHERE true ${ADD_TO_DAY}`]
  if (traced.length > 0) {
    statements.push(sql`INSERT INTO trace_totals SELECT * FROM ${rowsOf(summed(traced))} WHERE true ${ADD_TO_TRACE}`)
  }
  return statements
}

const receiptRows = (receipts: ReadonlyArray<Receipt>) =>
  rowsOf(receipts.map(({ keyId, name, fingerprint, ref }) => [keyId, name, fingerprint, ref]))

const putNotes = (notes: ReadonlyArray<Receipt>): Sql =>
  sql`INSERT INTO receipts SELECT * FROM ${receiptRows(notes)} WHERE true
    ON CONFLICT (key_id, name) DO UPDATE SET fingerprint = excluded.fingerprint, ref = excluded.ref`

export const statementsFor = (change: Change, known: Known = {}): ReadonlyArray<Sql> => {
  const { entry, counters = [], spends = [], receipts = [], notes = [], totals = [], action, edit, rewind } = change
  const statements = [appendEntry(change, known)]
  if (counters.length > 0) statements.push(addToCounters(counters))
  if (spends.length > 0) statements.push(putSpends(spends))
  if (receipts.length > 0) statements.push(sql`INSERT INTO receipts SELECT * FROM ${receiptRows(receipts)}`)
  if (notes.length > 0) statements.push(putNotes(notes))
  if (totals.length > 0) statements.push(...addToTotals(totals))
  if (action) statements.push(putAction(action))
  if (edit) statements.push(...editStatements(edit, change, known.counted))
  if (rewind) statements.push(...rewindStatements(rewind, change))
  if (rewind || (edit && !("key" in edit && edit.keepsVersion))) {
    statements.push(sql`UPDATE settings SET version = version + 1, stamp = ${entry.id}`)
  }
  return statements
}
