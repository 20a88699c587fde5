import { randomUUID } from "node:crypto"
import { queryAt, startPostgres } from "./postgres-server.ts"

/** The server that `npm run test:postgres` started. In any other run there is none. */
export const POSTGRES_URL = process.env.TEST_POSTGRES_URL

/** Vitest's global setup. It uses the server at TEST_POSTGRES_URL, if that is set already. */
export const setup = async () => {
  if (POSTGRES_URL !== undefined) return
  const server = await startPostgres({ fsync: "off", full_page_writes: "off", max_connections: 200 })
  process.env.TEST_POSTGRES_URL = server.url
  return server.remove
}

/** The URL of a database that has nothing in it. */
export const newDatabase = async (options = "") => {
  const name = `test_${randomUUID().replaceAll("-", "")}`
  await queryAt(POSTGRES_URL, `CREATE DATABASE ${name} ${options}`)
  return new URL(`/${name}`, POSTGRES_URL).href
}

const spare = []

/** A driver on an empty store. Emptying a database is quicker than making one, so closing hands it on. */
export const emptyPostgres = async () => {
  const { openPostgres } = await import("../../adapters/outbound/storage/postgres/postgres.ts")
  const url = spare.pop() ?? (await newDatabase())
  await queryAt(url, "DROP SCHEMA IF EXISTS spendgate CASCADE")
  const driver = await openPostgres(url)
  let closing
  return { ...driver, url, close: () => (closing ??= driver.close().then(() => spare.push(url))) }
}
