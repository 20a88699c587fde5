import { once } from "node:events"
import { createRequire } from "node:module"
import { Worker } from "node:worker_threads"
import type Database from "libsql"
import type { Driver, Param, Row } from "./driver.ts"

/** Two, so that one long report does not hold up every list. */
const THREADS = 2
const IDLE_MS = 30_000

type Job = ReadonlyArray<{ readonly text: string; readonly params: ReadonlyArray<Param> }>
type Answer = { readonly json: string } | { readonly error: string }

/** A thread's whole program. It travels as its own text, so it can use nothing else in this file. */
const serve = (load: NodeJS.Require) => {
  const { parentPort, workerData }: typeof import("node:worker_threads") = load("node:worker_threads")
  const database: Database.Database = new (load(workerData.libsql))(workerData.path)
  database.exec("PRAGMA busy_timeout = 2000; PRAGMA query_only = ON")
  parentPort?.on("message", (job: Job | null) => {
    if (job === null) return parentPort.close()
    try {
      database.exec("BEGIN")
      const results = job.map(({ text, params }) => database.prepare(text).all(params))
      // One string crosses to the other thread several times faster than as many objects.
      parentPort.postMessage({ json: JSON.stringify(results) })
    } catch (error) {
      parentPort.postMessage({ error: String(error) })
    } finally {
      if (database.inTransaction) database.exec("ROLLBACK")
    }
  })
}

/** Runs long reads on threads of their own, which start on first use and end when idle. */
export const sqliteReaders = (path: string) => {
  const idle = new Map<Worker, NodeJS.Timeout>()
  const waiting: Array<() => void> = []
  let busy = 0

  const start = () =>
    new Worker(`(${serve})(require)`, {
      eval: true,
      execArgv: [],
      workerData: { path, libsql: createRequire(import.meta.url).resolve("libsql") },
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
    if (busy < THREADS) busy++
    else await new Promise<void>((resolve) => waiting.push(resolve))
    try {
      return await work()
    } finally {
      const next = waiting.shift()
      if (next === undefined) busy--
      else next()
    }
  }

  const scan: Driver["scan"] = async (statements) => {
    const answer = await inTurn(() => ask(statements.map(({ text, params }) => ({ text, params }))))
    if ("error" in answer) throw new Error(answer.error)
    return JSON.parse(answer.json) as Array<Array<Row>>
  }

  return { scan, close: () => Promise.all([...idle.keys()].map(stop)) }
}
