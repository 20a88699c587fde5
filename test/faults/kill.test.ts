import { setTimeout as sleep } from "node:timers/promises"
import fc from "fast-check"
import { expect, it, onTestFinished } from "vitest"
import { OWNER_KEY, startNode } from "../support/hosts.ts"
import { LONG, queryOn, recount } from "./recount.ts"

const KILLS = LONG ? 50 : 4
const SESSION_LIMIT = 12

it(`loses, doubles and overspends nothing through ${KILLS} kills under load`, async () => {
  let server = await startNode()
  onTestFinished(() => server.stop("SIGKILL"))
  const { folder } = server
  await server.owner("PUT", "/policy", { unattended_daily_limit: null })
  await server.owner("POST", "/budgets", { entity_type: "session", limit: SESSION_LIMIT })
  await server.owner("POST", "/budgets", { entity_type: "api_key", limit: 1e6, reset_interval: "daily" })
  const agents = [await server.agent(), await server.agent()]

  const seen = { holds: new Map(), decisions: [], blocks: 0, retries: 0, requests: 0 }
  /** Retries until some server answers, as a client would. */
  const send = async (path, key, body) => {
    for (let attempt = 0; attempt < 3000; attempt++) {
      const reply = await server.call("POST", path, { key, body }).catch(() => null)
      if (reply !== null) return reply
      seen.retries++
      await sleep(20)
    }
    throw new Error("the server never came back")
  }

  let running = true
  const client = async (name) => {
    const { key } = agents[name % 2]
    for (let turn = 0; running && turn < 20_000; turn++) {
      const amount = [1, 0.5, 2, 5, 1][(turn + name) % 5]
      const session_id = `s${Math.floor(seen.requests++ / 20)}`
      const id = `${name}-${turn}`
      const spend = {
        amount,
        merchant: "openai.com",
        category: "api_call",
        session_id,
        idempotency_key: id,
        tags: { id },
      }
      let { body } = await send("/v1/spends", key, spend)
      if (body.verdict === "ask_human") {
        const decided = await send(`/v1/admin/actions/${body.action_id}/approve`, OWNER_KEY)
        // A conflict means that the first try was stored, and only its answer lost.
        expect([200, 409]).toContain(decided.status)
        seen.decisions.push(body.action_id)
        body = (await send("/v1/spends", key, spend)).body
      }
      if (body.verdict !== "approve") {
        expect(body.reason_codes).toEqual(["over_budget"])
        seen.blocks++
        continue
      }
      const [step, status] = [
        [null, "held"],
        ["settle", "settled"],
        ["release", "released"],
      ][turn % 3]
      if (step) expect((await send(`/v1/spends/${body.spend_id}/${step}`, key)).status).toBe(200)
      seen.holds.set(id, { id: body.spend_id, status, heldMicros: amount * 1e6 })
    }
  }
  const clients = Promise.all(Array.from({ length: 12 }, (_, name) => client(name)))
  clients.catch(() => {})

  for (const more of fc.sample(fc.integer({ min: 30, max: 200 }), { seed: 8, numRuns: KILLS })) {
    const target = seen.requests + more
    while (seen.requests < target) await Promise.race([sleep(1), clients])
    await server.stop("SIGKILL")
    server = await startNode({}, { folder })
  }
  running = false
  await clients

  const query = queryOn(server)
  const spends = await recount(query)
  expect(spends).toHaveLength(seen.holds.size)
  expect(new Map(spends.map(({ tags, id, status, heldMicros }) => [tags.id, { id, status, heldMicros }]))).toEqual(
    seen.holds,
  )
  // A release could hide an overshoot from the final counters, so each session's total is followed through the journal.
  const sessions = new Map(spends.map(({ id, sessionId }) => [id, sessionId]))
  const totals = new Map()
  let peakMicros = 0
  for (const { doc } of await query("SELECT doc FROM journal ORDER BY sequence")) {
    const { spendId, request, amountMicros, previousMicros } = JSON.parse(doc).event
    if (!spendId) continue
    const session = sessions.get(spendId)
    totals.set(session, (totals.get(session) ?? 0) + (request?.amountMicros ?? amountMicros - previousMicros))
    peakMicros = Math.max(peakMicros, totals.get(session))
  }
  expect(peakMicros).toBe(SESSION_LIMIT * 1e6)
  expect(
    (await query("SELECT id FROM actions WHERE status IN ('approved', 'executed')")).map(({ id }) => id).sort(),
  ).toEqual(seen.decisions.sort())
  expect(await query("PRAGMA integrity_check")).toEqual([{ integrity_check: "ok" }])
  expect(Math.min(seen.blocks, seen.retries, seen.decisions.length)).toBeGreaterThan(0)
}, 600_000)
