import type { BudgetEdit, Change, Rewind, SettingsEdit } from "../../../../ports/ledger.ts"
import type { EntityLimitEdit } from "../../../../ports/model/journal.ts"
import { whole } from "./dialect.ts"
import { each, type Sql, sql } from "./driver.ts"
import { type Counted, recountStatements } from "./recount.ts"

const setEntityLimits = (budgetId: string, edits: ReadonlyArray<EntityLimitEdit>): ReadonlyArray<Sql> => {
  const removed = edits.filter(({ limitMicros }) => limitMicros === null).map(({ label }) => label)
  const given = [
    ...new Map(edits.flatMap(({ label, limitMicros }) => (limitMicros === null ? [] : [[label, limitMicros]]))),
  ]
  return [
    sql`DELETE FROM entity_limits WHERE budget_id = ${budgetId} AND label IN (SELECT value FROM ${each(removed)})`,
    sql`INSERT INTO entity_limits SELECT value ->> 0, ${budgetId}, ${whole("value ->> 1")} FROM ${each(given)} WHERE true
      ON CONFLICT (label, budget_id) DO UPDATE SET limit_micros = excluded.limit_micros`,
  ]
}

const putBudget = (
  { budget, seed, entityLimits = [] }: BudgetEdit,
  change: Change,
  counted?: Counted,
): ReadonlyArray<Sql> => [
  sql`INSERT INTO budgets VALUES (${budget.id}, ${JSON.stringify(budget)}) ON CONFLICT (id) DO UPDATE SET doc = excluded.doc`,
  ...(seed ? recountStatements(change, budget.id, seed, counted) : []),
  ...(entityLimits.length > 0 ? setEntityLimits(budget.id, entityLimits) : []),
]

export const editStatements = (edit: SettingsEdit, change: Change, counted?: Counted): ReadonlyArray<Sql> => {
  if ("key" in edit) {
    const { key, secretHash } = edit
    const doc = JSON.stringify(key)
    if (secretHash === undefined) return [sql`UPDATE keys SET doc = ${doc} WHERE id = ${key.id}`]
    if (key.former === undefined) return [sql`INSERT INTO keys VALUES (${key.id}, ${secretHash}, ${key.role}, ${doc})`]
    return [
      sql`INSERT INTO former_secrets SELECT id, secret_hash FROM keys WHERE id = ${key.id}
        ON CONFLICT (key_id) DO UPDATE SET secret_hash = excluded.secret_hash`,
      sql`UPDATE keys SET secret_hash = ${secretHash}, doc = ${doc} WHERE id = ${key.id}`,
    ]
  }
  if ("budget" in edit) return putBudget(edit, change, counted)
  if ("deletedBudgetId" in edit) {
    return [
      sql`DELETE FROM budgets WHERE id = ${edit.deletedBudgetId}`,

      sql`DELETE FROM entity_limits WHERE budget_id = ${edit.deletedBudgetId}`,
    ]
  }
  return [
    "policy" in edit
      ? sql`UPDATE settings SET policy = ${JSON.stringify(edit.policy)}`
      : sql`UPDATE settings SET frozen = ${Number(edit.frozen)}`,
  ]
}

export const rewindStatements = ({ recounts, carried }: Rewind, change: Change): ReadonlyArray<Sql> => [
  ...recounts.flatMap((edit) => putBudget(edit, change)),
  sql`UPDATE counters SET start_ms = ${carried.startMs}, end_ms = ${carried.endMs}
    WHERE budget_id = ${carried.budgetId} AND start_ms > ${change.entry.atMs}`,
]
