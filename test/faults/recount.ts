import { join } from "node:path"
import Database from "libsql"
import { expect } from "vitest"
import { STORED_SPEND, spendOf } from "../../adapters/outbound/storage/sql/documents.ts"
import { queryAt } from "../support/postgres-server.ts"

/** `npm run test:faults` runs the long form of each test, and `npm test` the short one. */
export const LONG = import.meta.env.MODE === "extra"

/** Reads rows from a data folder, from Postgres, or from a Worker's Durable Object or D1. */
export const queryOn = (server) => async (text) => {
  if (server.database) return queryAt(server.database, `SET search_path = spendgate; ${text}`)
  if (server.miniflare && server.folder) {
    const objects = await server.miniflare.getDurableObjectNamespace("GATE")
    const { rows } = await objects
      .get(objects.idFromName("gate"))
      .query({ kind: "read", statements: [{ text, params: [] }] })
    return rows[0]
  }
  if (server.miniflare) return (await (await server.miniflare.getD1Database("DB")).prepare(text).all()).results
  const database = new Database(join(server.folder, "spendgate.db"))
  try {
    return database.prepare(text).all()
  } finally {
    database.close()
  }
}

const sum = (spends, status) =>
  spends.filter((spend) => spend.status === status).reduce((total, { amountMicros }) => total + amountMicros, 0)

const ENTITIES = {
  org: () => [""],
  api_key: ({ keyId }) => [keyId],
  session: ({ sessionId }) => [sessionId ?? ""],
}

const SHORT_PERIODS_MS = { minutely: 60_000, hourly: 3_600_000 }

const covers = (counter, { createdAtMs }) => createdAtMs >= counter.start_ms && createdAtMs < counter.end_ms

/** Works out every counter and total again from the spends alone, and compares. Gives the spends. */
export const recount = async (query) => {
  const docs = async (table) => (await query(`SELECT doc FROM ${table}`)).map(({ doc }) => JSON.parse(doc))
  const [spends, budgets, counters] = [
    (await query(`SELECT ${STORED_SPEND.text} AS doc FROM spends`)).map(({ doc }) => spendOf(JSON.parse(doc))),
    await docs("budgets"),
    await query("SELECT * FROM counters"),
  ]
  const [{ clock_ms, total_micros }] = await query(
    "SELECT clock_ms, total_micros FROM journal ORDER BY sequence DESC LIMIT 1",
  )

  for (const counter of counters) {
    const [type, id] = counter.label.split(/:(.*)/s)
    const counted = spends.filter((spend) => covers(counter, spend) && ENTITIES[type](spend).includes(id))
    const expected =
      counter.budget_id === "allowance"
        ? [counted.reduce((total, { allowanceMicros }) => total + (allowanceMicros ?? 0), 0), 0]
        : [sum(counted, "settled"), sum(counted, "held")]
    expect([counter.spent_micros, counter.held_micros], `${counter.budget_id} ${counter.label}`).toEqual(expected)
  }
  // A counter that is missing altogether would pass the loop above. Those of ended periods may have been dropped.
  const expectCounted = (spend, budgetId, label) =>
    expect(
      counters.some((each) => each.budget_id === budgetId && each.label === label && covers(each, spend)),
      `${spend.id} in ${budgetId} ${label}`,
    ).toBe(true)
  const startOf = (interval) => clock_ms - (clock_ms % (SHORT_PERIODS_MS[interval] ?? 86_400_000))
  for (const spend of spends.filter(({ amountMicros }) => amountMicros > 0)) {
    for (const { id, entityType, entityId, resetInterval, createdAtMs } of budgets) {
      if (spend.createdAtMs < (resetInterval === null ? createdAtMs : startOf(resetInterval))) continue
      for (const entity of ENTITIES[entityType](spend)) {
        if (entityType === "org" || entityId === "*" || entityId === entity)
          expectCounted(spend, id, `${entityType}:${entity}`)
      }
    }
    if (spend.allowanceMicros > 0 && spend.createdAtMs >= startOf("daily"))
      expectCounted(spend, "allowance", `api_key:${spend.keyId}`)
  }
  expect(await query("SELECT total(spent_micros) AS spent FROM daily_totals")).toEqual([
    { spent: sum(spends, "settled") },
  ])
  expect(total_micros).toBe(sum(spends, "settled") + sum(spends, "held"))
  expect(spends.filter(({ createdAtMs }) => createdAtMs > clock_ms)).toEqual([])
  return spends
}
