import { join } from "node:path"
import Database from "libsql"
import { expect } from "vitest"

/** `npm run test:faults` runs the long form of each test, and `npm test` the short one. */
export const LONG = import.meta.env.MODE === "extra"

/** Reads rows from a data folder, or from a Worker's D1. */
export const queryOn = (server) => async (text) => {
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

/** Works out every counter and total again from the spends alone, and compares. Gives the spends. */
export const recount = async (query) => {
  const docs = async (table) => (await query(`SELECT doc FROM ${table}`)).map(({ doc }) => JSON.parse(doc))
  const [spends, budgets, counters] = [
    await docs("spends"),
    await docs("budgets"),
    await query("SELECT * FROM counters"),
  ]
  const [{ clock_ms, total_micros }] = await query(
    "SELECT clock_ms, total_micros FROM journal ORDER BY sequence DESC LIMIT 1",
  )
  const within = (counter) =>
    spends.filter(({ createdAtMs }) => createdAtMs >= counter.start_ms && createdAtMs < counter.end_ms)

  for (const counter of counters) {
    const [type, id] = counter.label.split(/:(.*)/s)
    const counted = within(counter).filter((spend) => ENTITIES[type](spend).includes(id))
    const expected =
      counter.budget_id === "allowance"
        ? [counted.reduce((total, { allowanceMicros }) => total + (allowanceMicros ?? 0), 0), 0]
        : [sum(counted, "settled"), sum(counted, "held")]
    expect([counter.spent_micros, counter.held_micros], `${counter.budget_id} ${counter.label}`).toEqual(expected)
  }
  // A counter that is missing altogether would pass the loop above.
  for (const budget of budgets.filter(({ resetInterval, entityId }) => resetInterval === null && entityId === "*")) {
    const counted = spends.filter(({ createdAtMs }) => createdAtMs >= budget.createdAtMs)
    const stored = counters
      .filter(({ budget_id }) => budget_id === budget.id)
      .reduce((total, each) => total + each.spent_micros + each.held_micros, 0)
    expect(stored, budget.id).toBe(sum(counted, "settled") + sum(counted, "held"))
  }
  expect(await query("SELECT total(spent_micros) AS spent FROM daily_totals")).toEqual([
    { spent: sum(spends, "settled") },
  ])
  expect(total_micros).toBe(sum(spends, "settled") + sum(spends, "held"))
  expect(spends.filter(({ createdAtMs }) => createdAtMs > clock_ms)).toEqual([])
  return spends
}
