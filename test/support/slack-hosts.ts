import { chosen, startDurable, startNode, startOnPostgres, startWorker } from "./hosts.ts"

/** Miniflare's router for static files does not pass scheduled events on, so the Worker goes without them. */
const withCron = (start) => async (env) => {
  const server = await start(env, { worker: { assets: undefined } })
  const worker = await server.miniflare.getWorker()
  return { ...server, cron: (cron = "* * * * *") => worker.scheduled({ cron }) }
}

const unaided = (start) => async (env) => ({ ...(await start(env)), cron: async () => {} })

/** Both hosts, with `cron` for the passing of a minute. Node keeps its own time. */
export const NOTIFYING_HOSTS = chosen(
  [
    { name: "Node", start: unaided(startNode) },
    { name: "Worker", start: withCron(startWorker) },
  ],
  {
    durable: { name: "a Durable Object", start: withCron(startDurable) },
    postgres: { name: "Node", start: unaided(startOnPostgres) },
  },
)
