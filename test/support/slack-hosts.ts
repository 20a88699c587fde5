import { startNode, startWorker } from "./hosts.ts"

/** Miniflare's router for static files does not pass scheduled events on, so the Worker goes without them. */
const startWorkerWithCron = async (env) => {
  const server = await startWorker(env, { worker: { assets: undefined } })
  const worker = await server.miniflare.getWorker()
  return { ...server, cron: (cron = "* * * * *") => worker.scheduled({ cron }) }
}

/** Both hosts, with `cron` for the passing of a minute. Node keeps its own time. */
export const NOTIFYING_HOSTS = [
  { name: "Node", start: async (env) => ({ ...(await startNode(env)), cron: async () => {} }) },
  { name: "Worker", start: startWorkerWithCron },
]
