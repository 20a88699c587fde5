import type { Change, Seed } from "../../../../ports/ledger.ts"
import { firstIdAt, LAST_ID_MS } from "../../../../ports/model/id.ts"
import { joined, jsonArray, whole } from "./dialect.ts"
import { type Driver, raw, type Sql, sql } from "./driver.ts"

/** A JSON list of labels, each with what was spent under it and what is held. This thread never has to parse one. */
type LabelSums = string

const LABEL_SUMS = joined(jsonArray("label, spent, held"))

/** What a period's spends came to, read with no lock. The commit adds only what has happened since. */
export interface Counted {
  readonly seed: Seed
  /** The spends that were summed are those held from the period's start until this time. */
  readonly beforeMs: number
  /** The last journal entry at the time. */
  readonly sequence: number
  /** Empty once they are stored. */
  readonly sums: ReadonlyArray<LabelSums>
}

/** A spend is dated when it is planned. One that lands later than this after that costs the count another try. */
const LATEST_MS = 3000

const AS_IT_IS = raw("iif(status = 'held', amount_micros, 0)")
const NO_LONGER = sql`-${whole("doc ->> '$.heldMicros'")}`

/** Each of these spends, with the label under which it counts. */
const labelled = ({ match, unnamedLabel }: Seed, which: Sql, held = AS_IT_IS): Sql => {
  const amounts = sql`iif(status = 'settled', amount_micros, 0) AS spent, ${held} AS held`
  if ("label" in match) {
    return sql`SELECT value AS label, ${amounts} FROM spends, json_each(doc, '$.labels') WHERE ${which} AND value = ${match.label}`
  }
  return sql`SELECT coalesce(value, ${unnamedLabel ?? match.prefix}) AS label, ${amounts}
    FROM spends LEFT JOIN json_each(doc, '$.labels') ON instr(value, ${match.prefix}) = 1 AND value <> ${match.prefix}
    WHERE ${which} AND (value IS NOT NULL OR ${Number(unnamedLabel !== null)} = 1)`
}

const heldBetween = (fromMs: number, toMs = LAST_ID_MS): Sql =>
  sql`spends.id >= ${firstIdAt("spend", fromMs)} AND spends.id < ${firstIdAt("spend", toMs)} AND amount_micros > 0`

const count = async (driver: Driver, seed: Seed, beforeMs: number, rowsEach: number): Promise<Counted> => {
  const [[head] = [], sums = []] = await driver.scan([
    sql`SELECT coalesce(max(sequence), 0) AS sequence FROM journal`,
    sql`SELECT ${LABEL_SUMS} AS sums FROM (
      SELECT label, sum(spent) AS spent, sum(held) AS held, row_number() OVER () / ${raw(String(rowsEach))} AS part
      FROM (${labelled(seed, heldBetween(seed.startMs, beforeMs))}) AS counted GROUP BY label
    ) AS summed GROUP BY part`,
  ])
  return {
    seed,
    beforeMs,
    sequence: Number(head?.sequence),
    sums: sums.map((row) => `[${row.sums}]`),
  }
}

/** The summed spends that have changed since. */
const changedSince = ({ seed, sequence, beforeMs }: Counted): Sql =>
  sql`spends.id IN (SELECT id FROM (SELECT doc ->> '$.event.spendId' AS id FROM journal WHERE sequence > ${sequence}) AS touched
    WHERE id >= ${firstIdAt("spend", seed.startMs)} AND id < ${firstIdAt("spend", beforeMs)})`

/** A guard. The commit can make up for a hold's first closing; anything rarer is counted again. */
export const stillCounted = (counted: Counted): Sql =>
  sql`NOT EXISTS (SELECT 1 FROM journal WHERE sequence > ${counted.sequence} AND (doc ->> '$.event.type' IN ('spends.swept', 'spend.corrected')
        OR (doc ->> '$.event.type' IN ('spend.decided', 'costs.reported') AND id < ${firstIdAt("entry", counted.beforeMs)})))
      AND NOT EXISTS (SELECT 1 FROM spends WHERE ${changedSince(counted)} AND revision <> 1)`

const putSums = (budgetId: string, { startMs, endMs }: Seed, sums: LabelSums, when = raw("true")): Sql =>
  sql`INSERT INTO counters SELECT value ->> 0, ${budgetId}, ${startMs}, ${endMs}, ${whole("value ->> 1")}, ${whole("value ->> 2")}, 0, 0
    FROM json_each(${sums}) WHERE ${when}
    ON CONFLICT (label, budget_id) DO UPDATE SET spent_micros = excluded.spent_micros, held_micros = excluded.held_micros`

/** Few enough for a statement to fit in D1; and, where writes are not billed, for no spend to notice one. */
const ROWS_A_STATEMENT = 4000
const ROWS_A_WRITE = 200

const isNew = ({ entry }: Change) => entry.event.type === "budget.created"

/** The slow part of a change that seeds a budget. A new budget's counters are stored now, since nothing reads them yet. */
export const countAhead = async (driver: Driver, change: Change): Promise<Counted | undefined> => {
  const { edit, entry } = change
  if (edit === undefined || !("budget" in edit) || edit.seed === undefined) return undefined
  const { seed, budget } = edit
  if (seed.startMs >= entry.atMs - LATEST_MS) return undefined
  const rowsEach = isNew(change) && !driver.metered ? ROWS_A_WRITE : ROWS_A_STATEMENT
  const counted = await count(driver, seed, entry.atMs - LATEST_MS, rowsEach)
  if (!isNew(change)) return counted
  // A repeat of a stored commit must leave the budget's live counters alone.
  const unused = sql`NOT EXISTS (SELECT 1 FROM budgets WHERE id = ${budget.id})`
  for (const sums of counted.sums) await driver.write([putSums(budget.id, seed, sums, unused)])
  return { ...counted, sums: [] }
}

/** Deletes counters that nothing reads any more, a few at a time unless each query is billed. */
export const dropCounters = async (driver: Driver, unread: Sql): Promise<void> => {
  if (driver.metered) return void (await driver.write([sql`DELETE FROM counters WHERE ${unread}`]))
  for (let first = ""; ; ) {
    const rest = sql`FROM counters WHERE label >= ${first} AND ${unread}`
    const next = await driver.readOne(
      sql`SELECT max(label) AS last FROM (SELECT label ${rest} ORDER BY label LIMIT ${ROWS_A_WRITE}) AS soonest`,
    )
    if (!next?.last) return
    await driver.write([sql`DELETE ${rest} AND label <= ${next.last}`])
    first = String(next.last)
  }
}

/** Of a budget's counters, keeps only a raise that is still in force, and the alerts of the same period. */
const emptying = (budgetId: string, { startMs, endMs, match, unnamedLabel }: Seed, nowMs: number) => {
  const skipped =
    unnamedLabel === null && "prefix" in match
      ? sql`(instr(label, ${match.prefix}) <> 1 OR label = ${match.prefix})`
      : raw("false")
  return [
    sql`DELETE FROM counters WHERE budget_id = ${budgetId}
      AND (end_ms <= ${nowMs} OR ${skipped} OR (raised_micros = 0 AND start_ms <> ${startMs}))`,
    sql`UPDATE counters SET spent_micros = 0, held_micros = 0, alerted_percent = iif(start_ms = ${startMs}, alerted_percent, 0),
      start_ms = ${startMs}, end_ms = ${endMs} WHERE budget_id = ${budgetId}`,
  ]
}

export const recountStatements = (change: Change, budgetId: string, seed: Seed, counted?: Counted) => {
  const latest = labelled(seed, heldBetween(counted?.beforeMs ?? seed.startMs))
  const rest = counted ? sql`${latest} UNION ALL ${labelled(seed, changedSince(counted), NO_LONGER)}` : latest
  return [
    ...(isNew(change) ? [] : emptying(budgetId, seed, change.entry.atMs)),
    ...(counted?.sums ?? []).map((some) => putSums(budgetId, seed, some)),
    sql`INSERT INTO counters SELECT label, ${budgetId}, ${seed.startMs}, ${seed.endMs}, sum(spent), sum(held), 0, 0
      FROM (${rest}) AS rest WHERE true GROUP BY label ON CONFLICT (label, budget_id) DO UPDATE
      SET spent_micros = counters.spent_micros + excluded.spent_micros, held_micros = counters.held_micros + excluded.held_micros`,
  ]
}

/** Each label whose counter is not the sum of its spends, with both. */
export const selectMiscounted = (budgetId: string, seed: Seed, limit: number): Sql =>
  sql`SELECT label, sum(spent) AS spent, sum(held) AS held, sum(read_spent) AS read_spent, sum(read_held) AS read_held FROM (
      SELECT label, spent, held, 0 AS read_spent, 0 AS read_held FROM (${labelled(seed, heldBetween(seed.startMs))}) AS summed
      UNION ALL SELECT label, 0, 0, spent_micros, held_micros FROM counters WHERE budget_id = ${budgetId} AND start_ms = ${seed.startMs}
    ) AS sides GROUP BY label HAVING sum(spent) <> sum(read_spent) OR sum(held) <> sum(read_held) ORDER BY label LIMIT ${limit}`
