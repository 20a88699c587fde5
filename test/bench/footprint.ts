import { readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { gzipSync } from "node:zlib"
import { BIN, startNode, startWorker, tempFolder } from "../support/hosts.ts"
import { load, median, SPEND, spendsOn } from "./load.ts"
import { figure, within } from "./row.ts"
import { listTools } from "./servers.ts"
import { slowdownFromWaiters } from "./waiters.ts"

/** From sending the owner's approval to the waiting agent having its hold. */
const resumeMs = async (agentSide, ownerSide) => {
  const agent = await agentSide.agent()
  const samples = []
  for (let turn = 0; turn < 15; turn++) {
    const { action_id } = await agent.spend(20 + turn)
    const waiting = agent.spend(20 + turn, { wait_seconds: 30 })
    await sleep(100 + turn * 13)
    const startMs = performance.now()
    await ownerSide.owner("POST", `/actions/${action_id}/approve`)
    if ((await waiting).verdict !== "approve") throw new Error("the agent did not resume")
    samples.push(performance.now() - startMs)
  }
  return `${figure(median(samples), "ms")} (at most ${figure(Math.max(...samples), "ms")})`
}

export const resume = async (using) => {
  const node = using(await startNode())
  const [other, worker] = [using(await startNode({}, { folder: node.folder })), using(await startWorker())]
  return [
    { work: "Approval to resume: Node, same process", ours: await resumeMs(node, node) },
    { work: "Approval to resume: Node, another process", ours: await resumeMs(node, other) },
    { work: "Approval to resume: Worker, same isolate", ours: await resumeMs(worker, worker) },
  ]
}

const residentMb = ({ child }) =>
  (Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1]) * 1024) / 1e6

export const memory = async (using) => {
  const stdio = using(await listTools(BIN, ["mcp", "--data", tempFolder()]))
  for (let id = 10; id < 110; id++) {
    stdio.send({ id, method: "tools/call", params: { name: "authorize_spend", arguments: SPEND } })
    await stdio.printed(new RegExp(`"id":${id}\\b`))
  }
  const afterCalls = residentMb(stdio)
  const server = using(await startNode())
  const spends = await spendsOn(server)
  const sizes = []
  for (let quarter = 0; quarter < 4; quarter++) {
    await load(spends, { connections: 32, count: 50_000 })
    sizes.push(residentMb(server))
  }
  return [
    within(100, "Resident memory: stdio, after 100 spends", afterCalls, "MB"),
    {
      ...within(200, "Resident memory: the server, after each 50,000 of 200,000 spends", Math.max(...sizes), "MB"),
      ours: `${sizes.map(Math.round).join(", ")} MB`,
    },
  ]
}

const COUNTING_ROWS = `import worker from "./index.js"
let [rows, bytes, bindings] = [0, 0]
const count = (results) => (results.forEach(({ meta }) => { rows += meta.rows_written; bytes = meta.size_after }), results)
export default { fetch(request, env, context) {
  if (request.url.endsWith("/rows")) return Response.json([rows, bytes])
  bindings ??= { ...env, DB: { prepare: (text) => env.DB.prepare(text), batch: (statements) => env.DB.batch(statements).then(count) } }
  return worker.fetch(request, bindings, context)
} }`

export const workerFootprint = async (using) => {
  const server = using(await startWorker({}, { wrapper: COUNTING_ROWS }))
  const { key } = await spendsOn(server)
  const post = async (path, body) => (await server.call("POST", path, { key, body })).body
  const each = async (work) => {
    const before = (await server.call("GET", "/rows")).body
    for (let turn = 0; turn < 200; turn++) await work(turn)
    return (await server.call("GET", "/rows")).body.map((after, index) => (after - before[index]) / 200)
  }
  const ids = []
  const [holdRows, holdBytes] = await each(async (turn) =>
    ids.push((await post("/v1/spends", { ...SPEND, idempotency_key: `key-${turn}` })).spend_id),
  )
  const [settleRows, settleBytes] = await each((turn) => post(`/v1/spends/${ids[turn]}/settle`))
  const [rows, bytes] = [holdRows + settleRows, holdBytes + settleBytes]
  return [
    within(600, "Worker bundle, gzipped", gzipSync(readFileSync("dist/worker/index.js")).length / 1000, "kB"),
    {
      work: "D1 rows written for a hold on three budgets; for its settle",
      ours: `${Math.round(holdRows)}; ${Math.round(settleRows)}`,
    },
    { work: "Settled spends in the free plan's 100,000 rows a day", ours: figure(100_000 / rows, "") },
    {
      work: "Storage for a settled spend; spends in the free plan's 500 MB",
      ours: `${figure(bytes / 1000, "kB")}; ${figure(500e6 / bytes, "")}`,
    },
  ]
}

export const waiters = async (using) => {
  const ratio = await slowdownFromWaiters(using(await startNode()))
  return [
    {
      work: "Time for spends while 1,000 agents wait, against none waiting",
      ours: "",
      ratio,
      target: "≤ 2",
      met: ratio <= 2,
    },
  ]
}
