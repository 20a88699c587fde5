import * as Effect from "effect/Effect"
import { workerAssets } from "../../../adapters/inbound/dashboard/worker-assets.ts"
import { forwardedFrom, replyOf } from "../../../adapters/inbound/http/forwarded.ts"
import { callUntilInterrupted } from "../../../adapters/inbound/http/hang-ups.ts"
import type { Route } from "../../../adapters/inbound/http/route.ts"
import { remoteStorage } from "../../../adapters/outbound/storage/durable/remote.ts"
import { handlerFrom } from "../../service/routes.ts"
import { SetupError } from "../../service/setting.ts"
import { toolServersFrom } from "../../service/tool-servers.ts"
import { configure, type WorkerBindings, workerOn } from "../service.ts"
import { GateObject } from "./object.ts"

export { GateObject }

interface Bindings extends WorkerBindings {
  readonly GATE?: { getByName(name: string): GateObject }
}

/** The data is found by this name, so it can never change. */
const OBJECT_NAME = "gate"

export default workerOn((env: Bindings) => {
  const { GATE } = env
  if (GATE === undefined) throw new SetupError("No Durable Object is bound as GATE. Deploy with --env durable.")
  // A stub belongs to one request, and is of no use once a call on it has failed.
  const connect = () => GATE.getByName(OBJECT_NAME)
  const storage = remoteStorage({
    query: (query) => connect().query(query),
    decided: (actionId, withinMs) =>
      callUntilInterrupted(connect, (gate, callId) => gate.decided(callId, actionId, withinMs)),
  })
  // Never sent twice: the first may have taken a hold, and only the client's idempotency key makes a repeat safe.
  const forward: Route["handle"] = (incoming) =>
    Effect.flatMap(forwardedFrom(incoming), (request) =>
      callUntilInterrupted(connect, (gate, callId) => gate.serve(callId, request)),
    ).pipe(Effect.map(replyOf))
  const service = configure(env, storage)
  return {
    ...service,
    handler: handlerFrom(env, service.deployment, workerAssets(env.ASSETS), toolServersFrom(env), forward),
    upkeep: (cron) => connect().upkeep(cron),
  }
})
