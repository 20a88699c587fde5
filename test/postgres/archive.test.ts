import { expect, it } from "vitest"
import { roundTrip, succeeds } from "../archive/round-trip.ts"
import { startDurable, startNode, startOnPostgres, startWorker } from "../support/hosts.ts"
import { newDatabase } from "../support/postgres.ts"

it("carries every record and report through all four stores, and into a database with no server", async () => {
  const { file, ownerKey } = await roundTrip([startNode, startWorker, startOnPostgres, startDurable])
  const database = { SPENDGATE_DATABASE_URL: await newDatabase() }
  const imported = await succeeds(["import", file, "--json"], database)
  const exported = await succeeds(["export", file, "--json"], { ...database, SPENDGATE_OWNER_KEY: ownerKey })
  expect(JSON.parse(exported.stdout).sequence).toBe(JSON.parse(imported.stdout).sequence + 1)
})
