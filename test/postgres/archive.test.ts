import { expect, it } from "vitest"
import { roundTrip, succeeds } from "../archive/round-trip.ts"
import { startDurable, startNode, startOnPostgres, startWorker } from "../support/hosts.ts"
import { newDatabase } from "../support/postgres.ts"

const trip = roundTrip([
  { name: "SQLite", start: startNode },
  { name: "D1", start: startWorker },
  { name: "Postgres", start: startOnPostgres },
  { name: "a Durable Object", start: startDurable },
])

it("imports into a database that has no server, and exports from it", async () => {
  const database = { SPENDGATE_DATABASE_URL: await newDatabase() }
  const imported = await succeeds(["import", trip.file, "--json"], database)
  const exported = await succeeds(["export", trip.file, "--json"], { ...database, ...trip.asOwner })
  expect(JSON.parse(exported.stdout).sequence).toBe(JSON.parse(imported.stdout).sequence + 1)
})
