import { once } from "node:events"
import { createRequire } from "node:module"
import { Worker } from "node:worker_threads"
import type Database from "libsql"
import { type Batch, sessionOn } from "./sqlite-session.ts"

const IDLE_MS = 30_000

type Session = ReturnType<typeof sessionOn>
type Job = { readonly read: Batch } | { readonly commitAll: ReadonlyArray<Batch> }
type Answer = { readonly json: string } | { readonly error: string }

/** A thread's whole program. It travels as its own text, so it can use nothing else in this file. */
const serve = (load: NodeJS.Require, open: typeof sessionOn) => {
  const { parentPort, workerData }: typeof import("node:worker_threads") = load("node:worker_threads")
  const database: Database.Database = new (load(workerData.libsql))(workerData.path)
  database.exec(`PRAGMA busy_timeout = 2000; ${workerData.pragmas}`)
  const session = open(database)
  parentPort?.on("message", (job: Job | null) => {
    if (job === null) return parentPort.close()
    try {
      const results = "read" in job ? session.read(job.read) : session.commitAll(job.commitAll)
      // One string crosses to the other thread several times faster than as many objects.
      parentPort.postMessage({ json: JSON.stringify(results) })
    } catch (error) {
      parentPort.postMessage({ error: String(error) })
    }
  })
}

const plain = (batch: Batch): Batch => batch.map(({ text, params }) => ({ text, params }))

/** Connections on up to `most` threads of their own, which start on first use and end when idle. */
export const sqliteThreads = (path: string, most: number, pragmas: string) => {
  const idle = new Map<Worker, NodeJS.Timeout>()
  const waiting: Array<() => void> = []
  let busy = 0

  const start = () =>
    new Worker(`(${serve})(require, ${sessionOn})`, {
      eval: true,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 3 },
      workerData: { path, pragmas, libsql: createRequire(import.meta.url).resolve("libsql") },
    })

  const wake = (worker: Worker) => {
    clearTimeout(idle.get(worker))
    idle.delete(worker)
    worker.ref()
    return worker
  }

  const stop = (worker: Worker) => {
    wake(worker).postMessage(null)
    return once(worker, "exit")
  }

  const ask = async (job: Job): Promise<Answer> => {
    const [rested] = idle.keys()
    const worker = rested === undefined ? start() : wake(rested)
    worker.postMessage(job)
    const [answer] = await once(worker, "message")
    worker.unref()
    idle.set(worker, setTimeout(() => stop(worker), IDLE_MS).unref())
    return answer
  }

  const inTurn = async <A>(work: () => Promise<A>): Promise<A> => {
    if (busy < most) busy++
    else await new Promise<void>((resolve) => waiting.push(resolve))
    try {
      return await work()
    } finally {
      const next = waiting.shift()
      if (next === undefined) busy--
      else next()
    }
  }

  const run = async (job: Job) => {
    const answer = await inTurn(() => ask(job))
    if ("error" in answer) throw new Error(answer.error)
    return JSON.parse(answer.json)
  }

  return {
    read: (batch: Batch): Promise<ReturnType<Session["read"]>> => run({ read: plain(batch) }),
    commitAll: (batches: ReadonlyArray<Batch>): Promise<ReturnType<Session["commitAll"]>> =>
      run({ commitAll: batches.map(plain) }),
    close: () => Promise.all([...idle.keys()].map(stop)),
  }
}
