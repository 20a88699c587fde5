import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import { queryOn } from "../faults/recount.ts"
import { startWorkload } from "../faults/workload.ts"
import { startNode } from "../support/hosts.ts"
import { PASSWORD, queryAt, startPostgres } from "../support/postgres-server.ts"
import { startRelay } from "./relay.ts"

let primary

// With these defaults, a driver that did not set its own would lose commits in a crash, and fail most of them before.
beforeAll(async () => {
  primary = await startPostgres({ synchronous_commit: "off", default_transaction_isolation: "serializable" })
})
afterAll(() => primary.remove())

/** Three servers that start together on an empty database, behind a relay, under load. */
const underLoad = async () => {
  await queryAt(primary.url, "DROP SCHEMA IF EXISTS spendgate CASCADE")
  const relay = await startRelay(primary.port)
  const start = () => startNode({ SPENDGATE_DATABASE_URL: relay.before(primary.url) })
  const servers = await Promise.all([start(), start(), start()])
  onTestFinished(() => Promise.all(servers.map((server) => server.stop("SIGKILL"))).then(relay.stop))
  const load = await startWorkload(servers, { outages: true })
  await load.goOn(60)
  const audit = async ({ url } = primary) => {
    await load.goOn(60)
    await load.audit(queryOn({ database: url }))
    for (const { output } of servers) expect(output.stdout + output.stderr).not.toContain(PASSWORD)
  }
  return { relay, servers, start, load, audit }
}

it("a server is killed, and the others go on", async () => {
  const { servers, start, load, audit } = await underLoad()
  for (const place of [0, 2]) {
    await servers[place].stop("SIGKILL")
    const holds = load.seen.holds.size
    await load.until(() => load.seen.holds.size > holds + 20)
    servers[place] = await start()
    await load.goOn(30)
  }
  await audit()
  expect(load.seen.retries).toBeGreaterThan(0)
})

it("Postgres crashes and restarts, and each server reports the outage and recovers", async () => {
  const { servers, load, audit } = await underLoad()
  await primary.crash()
  await load.until(() => servers.every((server) => server.logs().includes("storage failed")))
  await primary.start()
  await audit()
})

const CUTS = {
  "half way there": (chunk, { client, server }) => {
    server.end(chunk.subarray(0, chunk.length >> 1))
    client.destroy()
  },
  "before the answer": (chunk, { client, server }) => {
    server.unpipe(client).once("readable", () => server.destroy())
    server.write(chunk)
  },
  "and arrives after its retry": (chunk, { client, server }) => {
    client.destroy()
    setTimeout(() => server.end(chunk).resume(), 250)
  },
}

it("a commit whose connection is cut counts once, wherever the cut falls", async () => {
  const { relay, load, audit } = await underLoad()
  for (const cut of [...Object.values(CUTS), ...Object.values(CUTS)]) {
    for (const event of ["spend.decided", "spend.settled"]) {
      let done = false
      relay.meddle = (chunk, sockets) => {
        if (done || !chunk.includes(event)) return false
        cut(chunk, sockets)
        done = true
        return true
      }
      await load.until(() => done)
      await load.goOn(20)
    }
  }
  await audit()
  // Each server learned the outcome by itself, so no agent was told of an outage.
  expect(load.seen.retries).toBe(0)
})

it("the primary dies and its synchronous standby is promoted", async () => {
  const standby = await primary.standby()
  onTestFinished(standby.remove)
  await queryAt(primary.url, "ALTER SYSTEM SET synchronous_standby_names = '*'")
  await queryAt(primary.url, "SELECT pg_reload_conf()")
  await vi.waitFor(
    async () =>
      expect(await queryAt(primary.url, "SELECT sync_state FROM pg_stat_replication")).toEqual([
        { sync_state: "sync" },
      ]),
    20_000,
  )
  const { relay, servers, load, audit } = await underLoad()
  await primary.crash()
  relay.port = standby.port
  await load.until(() => servers.some((server) => server.logs().includes("is a standby")))
  await standby.promote()
  await audit(standby)
})
