import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Runtime from "effect/Runtime"
import { workerAssets } from "../../adapters/inbound/dashboard/worker-assets.ts"
import { NO_DATABASE } from "../../adapters/inbound/discovery/routes.ts"
import { isLoopback } from "../../adapters/inbound/http/loopback.ts"
import { json } from "../../adapters/inbound/http/message.ts"
import { CORS } from "../../adapters/inbound/http/router.ts"
import { incomingFrom, responseFrom } from "../../adapters/inbound/http/web-standard.ts"
import type { Fetcher } from "../../adapters/outbound/paycheck/paycheck.ts"
import { type D1Binding, d1Driver } from "../../adapters/outbound/storage/sql/d1.ts"
import { makeSqlStorage } from "../../adapters/outbound/storage/sql/storage.ts"
import { errorBody } from "../../adapters/wire/common.ts"
import { sweep } from "../../core/gate/upkeep.ts"
import { deliverNotices } from "../../core/notify/deliver.ts"
import { KeepAlive } from "../../ports/background.ts"
import { StorageUnavailable } from "../../ports/model/errors.ts"
import { readDeployment } from "../service/deployment.ts"
import { type Env, SetupError } from "../service/env.ts"
import { handlerFrom } from "../service/routes.ts"
import { makeRuntime, withService } from "../service/runtime.ts"

interface Bindings extends Env {
  readonly DB?: D1Binding
  readonly ASSETS?: Fetcher
  readonly PAYCHECK?: Fetcher
}

interface Execution {
  waitUntil(work: Promise<unknown>): void
}

const missing = (): never => {
  throw new Error(NO_DATABASE)
}

const start = (env: Bindings) => {
  const deployment = readDeployment(env, {
    paycheckUrl: "https://paycheck.toolweather.workers.dev",
    maxWaitSeconds: 300,
  })
  const storage = makeSqlStorage(d1Driver(env.DB ?? { prepare: missing, batch: missing }))
  const runtime = makeRuntime(env, deployment, storage, env.PAYCHECK)
  return { env, deployment, runtime, handler: handlerFrom(env, deployment, workerAssets(env.ASSETS)) }
}

let started: ReturnType<typeof start> | undefined

/** Built once for each set of bindings: a changed secret can reach an isolate that is already running. */
const serviceFor = (env: Bindings) => {
  if (started?.env !== env) started = start(env)
  return started
}

/** A page that has rebound its own name to a developer's machine calls the local Worker under that name. */
const isRebound = (request: Request, origin: string, address: string | null, publicUrl: string | null) =>
  request.headers.get("origin") === origin &&
  origin !== publicUrl &&
  isLoopback(address ?? "") &&
  !isLoopback(new URL(origin).hostname)

const serve = async (request: Request, env: Bindings, execution: Execution): Promise<Response> => {
  const { runtime, handler, deployment } = serviceFor(env)
  // Cloudflare sets this header itself, whatever the client sent.
  const incoming = incomingFrom(request, request.headers.get("cf-connecting-ip"))
  if (incoming.path === "/mcp" && isRebound(request, incoming.origin, incoming.address, deployment.publicUrl)) {
    return responseFrom(
      json(403, errorBody({ code: "forbidden", message: "A local Worker answers only to its loopback name." })),
    )
  }
  if (env.DB === undefined && incoming.method === "POST" && incoming.path.startsWith("/v1/")) {
    return responseFrom(json(503, errorBody(new StorageUnavailable({ cause: NO_DATABASE })), CORS))
  }
  const scoped = withService(runtime, KeepAlive, (work) => execution.waitUntil(work))
  // If the client leaves, the handler is interrupted, and must be let run its finalizers. A score never waits, so it is spared both.
  const watched = incoming.path !== "/v1/score"
  const running = Runtime.runPromiseExit(scoped, handler(incoming), watched ? { signal: request.signal } : undefined)
  if (watched) execution.waitUntil(running)
  const exit = await running
  return Exit.isSuccess(exit) ? responseFrom(exit.value) : new Response(null, { status: 499 })
}

/** workerd drops a connection whose request was answered unread, and the client's next request on it is lost. */
const discardBody = async ({ body, bodyUsed }: Request) => {
  if (body === null || bodyUsed || body.locked) return
  await Promise.race([
    body.pipeTo(new WritableStream()).catch(() => {}),
    new Promise((resolve) => setTimeout(resolve, 200)),
  ])
}

export default {
  fetch: (request: Request, env: Bindings, execution: Execution): Promise<Response> =>
    serve(request, env, execution)
      .catch((error) => {
        if (!(error instanceof SetupError)) throw error
        return responseFrom(json(503, errorBody({ code: "configuration_error", message: error.message })))
      })
      .finally(() => discardBody(request)),

  /** Each minute, notices that are still owed; each hour, the sweep. Both fit in one invocation's 50 queries. */
  scheduled: ({ cron }: { readonly cron: string }, env: Bindings): Promise<unknown> =>
    Runtime.runPromise(
      serviceFor(env).runtime,
      cron === "* * * * *" ? deliverNotices(8) : Effect.zipRight(sweep(10), deliverNotices(2)),
    ),
}
