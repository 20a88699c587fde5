import type { BudgetEdit, Rewind, Seed, SettingsEdit } from "../../../../ports/ledger.ts"
import { firstIdAt } from "../../../../ports/model/id.ts"
import type { EntityLimitEdit } from "../../../../ports/model/journal.ts"
import { each, type Sql, sql } from "./driver.ts"

/** The label under which each spend of the period counts. */
const labelledSpends = ({ match, startMs, unnamedLabel }: Seed): Sql => {
  const spent = sql`spends.id >= ${firstIdAt("spend", startMs)} AND amount_micros > 0`
  if ("label" in match) {
    return sql`SELECT value AS label, status, amount_micros FROM spends, json_each(doc, '$.labels') WHERE ${spent} AND value = ${match.label}`
  }
  return sql`SELECT coalesce(value, ${unnamedLabel ?? match.prefix}) AS label, status, amount_micros
    FROM spends LEFT JOIN json_each(doc, '$.labels') ON instr(value, ${match.prefix}) = 1 AND value <> ${match.prefix}
    WHERE ${spent} AND (value IS NOT NULL OR ${Number(unnamedLabel !== null)})`
}

const recount = (budgetId: string, seed: Seed, nowMs: number): ReadonlyArray<Sql> => {
  const { startMs, endMs, match, unnamedLabel } = seed
  const skipped =
    unnamedLabel === null && "prefix" in match
      ? sql`(instr(label, ${match.prefix}) <> 1 OR label = ${match.prefix})`
      : 0
  return [
    sql`DELETE FROM counters WHERE budget_id = ${budgetId}
      AND (end_ms <= ${nowMs} OR ${skipped} OR (raised_micros = 0 AND start_ms <> ${startMs}))`,
    sql`UPDATE counters SET spent_micros = 0, held_micros = 0, alerted_percent = iif(start_ms = ${startMs}, alerted_percent, 0),
      start_ms = ${startMs}, end_ms = ${endMs} WHERE budget_id = ${budgetId}`,
    sql`INSERT INTO counters
      SELECT label, ${budgetId}, ${startMs}, ${endMs}, sum(iif(status = 'settled', amount_micros, 0)), sum(iif(status = 'held', amount_micros, 0)), 0, 0
      FROM (${labelledSpends(seed)}) WHERE true GROUP BY label
      ON CONFLICT DO UPDATE SET spent_micros = excluded.spent_micros, held_micros = excluded.held_micros`,
  ]
}

const setEntityLimits = (budgetId: string, edits: ReadonlyArray<EntityLimitEdit>): ReadonlyArray<Sql> => {
  const removed = edits.filter(({ limitMicros }) => limitMicros === null).map(({ label }) => label)
  const given = edits.flatMap(({ label, limitMicros }) => (limitMicros === null ? [] : [[label, limitMicros]]))
  return [
    sql`DELETE FROM entity_limits WHERE budget_id = ${budgetId} AND label IN (SELECT value FROM ${each(removed)})`,
    sql`INSERT OR REPLACE INTO entity_limits SELECT value ->> 0, ${budgetId}, value ->> 1 FROM ${each(given)}`,
  ]
}

const putBudget = ({ budget, seed, entityLimits = [] }: BudgetEdit, nowMs: number): ReadonlyArray<Sql> => [
  sql`INSERT OR REPLACE INTO budgets VALUES (${budget.id}, ${JSON.stringify(budget)})`,
  ...(seed ? recount(budget.id, seed, nowMs) : []),
  ...(entityLimits.length > 0 ? setEntityLimits(budget.id, entityLimits) : []),
]

export const editStatements = (edit: SettingsEdit, nowMs: number): ReadonlyArray<Sql> => {
  if ("key" in edit) {
    const { key, secretHash } = edit
    const doc = JSON.stringify(key)
    if (secretHash === undefined) return [sql`UPDATE keys SET doc = ${doc} WHERE id = ${key.id}`]
    if (key.former === undefined) return [sql`INSERT INTO keys VALUES (${key.id}, ${secretHash}, ${key.role}, ${doc})`]
    return [
      sql`INSERT OR REPLACE INTO former_secrets SELECT id, secret_hash FROM keys WHERE id = ${key.id}`,
      sql`UPDATE keys SET secret_hash = ${secretHash}, doc = ${doc} WHERE id = ${key.id}`,
    ]
  }
  if ("budget" in edit) return putBudget(edit, nowMs)
  if ("deletedBudgetId" in edit) {
    return [
      sql`DELETE FROM budgets WHERE id = ${edit.deletedBudgetId}`,
      sql`DELETE FROM counters WHERE budget_id = ${edit.deletedBudgetId}`,
      sql`DELETE FROM entity_limits WHERE budget_id = ${edit.deletedBudgetId}`,
    ]
  }
  return [
    "policy" in edit
      ? sql`UPDATE settings SET policy = ${JSON.stringify(edit.policy)}`
      : sql`UPDATE settings SET frozen = ${Number(edit.frozen)}`,
  ]
}

export const rewindStatements = ({ recounts, carried }: Rewind, nowMs: number): ReadonlyArray<Sql> => [
  ...recounts.flatMap((edit) => putBudget(edit, nowMs)),
  sql`UPDATE counters SET start_ms = ${carried.startMs}, end_ms = ${carried.endMs}
    WHERE budget_id = ${carried.budgetId} AND start_ms > ${nowMs}`,
]
