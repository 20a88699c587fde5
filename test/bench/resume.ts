import { resolve } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { COMPATIBILITY, OFFLINE, OWNER_KEY, startNode, startWorker } from "../support/hosts.ts"
import { mcpOverStdio } from "../support/mcp.ts"
import { approved, SPEND } from "./load.ts"
import { figure, median } from "./row.ts"

/**
 * From sending the owner's approval to the waiting agent having its hold. The waits run side by side, each approved after
 * its own pause, so that they fall at different points between two polls.
 */
export const resumeTimes = (spend, ownerSide, pausesMs) => {
  const sample = async (pauseMs, turn) => {
    const amount = 20 + turn
    const { action_id } = await spend(amount, { wait_seconds: 0 })
    const waiting = spend(amount, { wait_seconds: 120 })
    await sleep(pauseMs)
    const startMs = performance.now()
    await ownerSide.owner("POST", `/actions/${action_id}/approve`)
    approved(await waiting)
    return performance.now() - startMs
  }
  return Promise.all(pausesMs.map(sample))
}

export const resumeRow = async (where, spend, ownerSide, pausesMs, limitMs) => {
  const samples = await resumeTimes(spend, ownerSide, pausesMs)
  return {
    work: `Approval to resume: ${where}`,
    ours: `${figure(median(samples), "ms")} (at most ${figure(Math.max(...samples), "ms")})`,
    ...(limitMs && { target: `≤ ${limitMs} ms`, met: Math.max(...samples) <= limitMs }),
  }
}

export const spread = (firstMs, stepMs) => Array.from({ length: 15 }, (_, turn) => firstMs + turn * stepMs)

/** Sends the owner's requests on to a second copy of the Worker, which shares nothing with the first but the database. */
const TWO_ISOLATES = `import worker from "./index.js"
export default { fetch: (request, env, context) =>
  request.url.includes("/v1/admin/") ? env.OTHER.fetch(request) : worker.fetch(request, env, context) }`

const startTwoIsolates = () => {
  const d1Databases = { DB: "shared" }
  return startWorker(
    {},
    {
      wrapper: TWO_ISOLATES,
      worker: { d1Databases, serviceBindings: { OTHER: "other" } },
      workers: [
        {
          name: "other",
          ...COMPATIBILITY,
          modules: [{ type: "ESModule", path: resolve("dist/worker/index.js") }],
          d1Databases,
          bindings: { SPENDGATE_OWNER_KEY: OWNER_KEY, ...OFFLINE },
        },
      ],
    },
  )
}

export const resume = async (using) => {
  const node = using(await startNode())
  const other = using(await startNode({}, { folder: node.folder }))
  const stdio = using(await mcpOverStdio({ SPENDGATE_DATA: node.folder }))
  const [worker, isolates] = [using(await startWorker()), using(await startTwoIsolates())]
  const viaStdio = (amount, more) => stdio.use("authorize_spend", { ...SPEND, amount, ...more })
  const on = async (server) => (await server.agent()).spend
  const soon = spread(1000, 113)
  return [
    await resumeRow("Node, same process", await on(node), node, soon),
    await resumeRow("Node, another process", await on(node), other, soon),
    await resumeRow("stdio, from the server", viaStdio, node, soon),
    await resumeRow("Worker, same isolate", await on(worker), worker, soon),
    await resumeRow("Worker, another isolate, 1 to 3 s into the wait", await on(isolates), isolates, soon),
    await resumeRow("the same, 30 to 45 s into the wait", await on(isolates), isolates, spread(30_000, 1070)),
  ]
}
