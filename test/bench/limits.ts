// What a target would come to if part of the gate cost nothing. A row that misses here is out of that part's reach.
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { pathToFileURL } from "node:url"
import { clientFor, launch, OWNER_KEY, startNode, startWorker, tempFolder } from "../support/hosts.ts"
import { renewed } from "./baselines/renew.mjs"
import { interleaved, load, spendsOn } from "./load.ts"
import { addedTo, startProvider } from "./proxy.ts"
import { atLeast, atMost } from "./row.ts"
import { BARE_WORKER, baseline, rate, startBaseline, warmUp } from "./servers.ts"

const startWithNoDisk = async (env) => {
  const server = launch(["serve", "--port", "0", "--memory"], { SPENDGATE_OWNER_KEY: OWNER_KEY, ...env })
  const [, url] = await server.printed(/listening on (\S+)\n/)
  return { ...clientFor(url), stop: () => server.child.kill() && server.exited }
}

/** Records what the real server writes for a request, and starts a bare one that repeats it on the same database. */
const startSqlOnly = async (targetOn, env, ...upstream) => {
  const file = join(tempFolder(), "commits.json")
  const NODE_OPTIONS = `--import=${pathToFileURL(baseline("recorder"))}`
  const server = await startNode({ ...env, NODE_OPTIONS, RECORD_TO: file })
  const target = await targetOn(server)
  // The pause lets each settle commit alone.
  for (let turn = 0; turn < 3; turn++) await load(target, { connections: 1, count: 1 }).then(() => sleep(100))
  await server.stop()
  return startBaseline("sql-only", [join(server.folder, "spendgate.db"), file, ...upstream])
}

const ratesOf = (targets, connections) =>
  interleaved(
    5,
    targets.map((target) => rate(target, connections)),
  )

export const nodeLimits = async (using) => {
  const spends = await spendsOn(using(await startWithNoDisk()))
  const others = [
    using(await startSqlOnly(spendsOn)),
    using(await startBaseline("upsert", [join(tempFolder(), "bare.db")])),
  ]
  const targets = [spends, ...others.map(({ url }) => ({ ...spends, url }))]
  await warmUp(targets, 20_000)
  const [noDisk, sqlOnly, upsert] = await ratesOf(targets, 32)
  return [
    atLeast(1, "Node holds: the SQL alone, against a bare durable upsert", [sqlOnly, upsert], "a second"),
    atLeast(1, "Node holds: the gate alone, against the same", [noDisk, upsert], "a second"),
  ]
}

export const proxyLimits = async (using) => {
  const { provider, portkey, settings, callsOn } = await startProvider(using)
  const callOn = async (server) => callsOn([server], (await spendsOn(server)).key)[0]
  const noDisk = using(await startWithNoDisk(settings))
  const sqlOnly = using(await startSqlOnly(callOn, settings, provider.url))
  const calls = callsOn([provider, sqlOnly, noDisk, portkey], (await spendsOn(noDisk)).key)
  await warmUp(calls, 5000)
  const [times, rates] = [await addedTo(calls, 600, "times"), await ratesOf(calls.slice(1), 64)]
  return ["the SQL alone", "the gate alone"].flatMap((part, at) => [
    atMost(1, `Proxy's added median: ${part}, against Portkey`, [times[at], times[2]], "ms"),
    atLeast(1, `Proxy at 64 connections: ${part}, against Portkey`, [rates[at], rates[2]], "a second"),
  ])
}

/** Passes requests to the gate until `/repeat` is called, which sends the last batch again as another spend's. */
const REPEATING = `import worker from "./index.js"
const renewed = ${renewed}
let [last, turn, bindings] = [[], 0]
export default { async fetch(request, env, context) {
  const send = (batch) => env.DB.batch(batch.map(({ text, params }) => env.DB.prepare(text).bind(...params)))
  if (request.url.endsWith("/repeat")) {
    await request.json()
    await send(renewed([last], turn++)[0])
    return Response.json({ verdict: "approve" })
  }
  bindings ??= { ...env, DB: {
    prepare: (text) => ({ bind: (...params) => ({ text, params }) }),
    batch: (batch) => (batch.some(({ text }) => text.startsWith("INSERT INTO spends")) && (last = batch), send(batch)),
  } }
  return worker.fetch(request, bindings, context)
} }`

export const d1Limits = async (using) => {
  const start = async (wrapper) => using(await startWorker({}, { worker: { assets: undefined }, wrapper }))
  const [repeating, bare] = [await start(REPEATING), await start(BARE_WORKER)]
  const spends = await spendsOn(repeating)
  await load(spends, { connections: 1, count: 3 })
  const message = spends.message().replace("/v1/spends", "/repeat")
  const targets = [repeating, bare].map(({ url }) => ({ ...spends, url, message }))
  await warmUp(targets, 2500)
  return [atLeast(0.6, "Worker holds: the SQL alone, against a bare D1 upsert", await ratesOf(targets, 16), "a second")]
}
