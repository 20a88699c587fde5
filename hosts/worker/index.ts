import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import { type AssetsBinding, workerAssets } from "../../adapters/inbound/dashboard/worker-assets.ts"
import { NO_DATABASE } from "../../adapters/inbound/discovery/routes.ts"
import { json } from "../../adapters/inbound/http/message.ts"
import { CORS, type Handler } from "../../adapters/inbound/http/router.ts"
import { responseFrom } from "../../adapters/inbound/http/web-standard.ts"
import { answer, discardBody, type Execution } from "../../adapters/inbound/http/worker-server.ts"
import type { Fetcher } from "../../adapters/outbound/paycheck/paycheck.ts"
import { type D1Binding, d1Driver } from "../../adapters/outbound/storage/sql/d1.ts"
import { makeSqlStorage } from "../../adapters/outbound/storage/sql/storage.ts"
import { errorBody } from "../../adapters/wire/common.ts"
import { sweep } from "../../core/gate/upkeep.ts"
import { deliverNotices } from "../../core/notify/deliver.ts"
import { dropOldRecords } from "../../core/retention/retain.ts"
import { StorageUnavailable } from "../../ports/model/errors.ts"
import { readDeployment } from "../service/deployment.ts"
import { handlerFrom } from "../service/routes.ts"
import { makeRuntime } from "../service/runtime.ts"
import { type Env, SetupError } from "../service/setting.ts"

interface Bindings extends Env {
  readonly DB?: D1Binding
  readonly ASSETS?: AssetsBinding
  readonly PAYCHECK?: Fetcher
}

const missing = (): never => {
  throw new Error(NO_DATABASE)
}

/** With no database, that is said before any body is read. */
const withoutDatabase =
  (handler: Handler): Handler =>
  (incoming) =>
    incoming.method === "POST" && incoming.path.startsWith("/v1/")
      ? Effect.succeed(json(503, errorBody(new StorageUnavailable({ cause: NO_DATABASE })), CORS))
      : handler(incoming)

const start = (env: Bindings) => {
  const deployment = readDeployment(env, {
    paycheckUrl: "https://paycheck.toolweather.workers.dev",
    maxWaitSeconds: 300,
  })
  const storage = makeSqlStorage(d1Driver(env.DB ?? { prepare: missing, batch: missing }))
  const runtime = makeRuntime(env, deployment, storage, env.PAYCHECK)
  const handler = handlerFrom(env, deployment, workerAssets(env.ASSETS))
  return { env, runtime, publicUrl: deployment.publicUrl, handler: env.DB ? handler : withoutDatabase(handler) }
}

let started: ReturnType<typeof start> | undefined

/** Built once for each set of bindings: a changed secret can reach an isolate that is already running. */
const serviceFor = (env: Bindings) => {
  if (started?.env !== env) started = start(env)
  return started
}

export default {
  fetch: async (request: Request, env: Bindings, execution: Execution): Promise<Response> => {
    try {
      return await answer(serviceFor(env), request, execution)
    } catch (error) {
      if (!(error instanceof SetupError)) throw error
      return responseFrom(json(503, errorBody({ code: "configuration_error", message: error.message })))
    } finally {
      await discardBody(request)
    }
  },

  /** Each minute, notices that are still owed and a few steps of retention; each hour, the sweep. Both fit in one invocation's 50 queries. */
  scheduled: ({ cron }: { readonly cron: string }, env: Bindings): Promise<unknown> =>
    Runtime.runPromise(
      serviceFor(env).runtime,
      cron === "* * * * *"
        ? Effect.zipRight(deliverNotices(6), dropOldRecords(4))
        : Effect.zipRight(sweep(10), deliverNotices(2)),
    ),
}
