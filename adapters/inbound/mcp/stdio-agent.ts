import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { can } from "../../../core/access/authority.ts"
import { Access } from "../../../core/access/service.ts"
import { Deployment } from "../../../ports/deployment.ts"
import type { ApiKey } from "../../../ports/model/key.ts"
import type { Services } from "../http/route.ts"
import { agentTools, Caller } from "./agent-tools.ts"
import { keyedTools, Visiting } from "./public-tools.ts"
import { serveStdio } from "./stdio.ts"

const namedAgent = (secret: Redacted.Redacted) =>
  Effect.flatMap(Access.authenticate(Redacted.value(secret)), (key) => can(key, "spend")).pipe(
    Effect.mapError((failure) =>
      failure._tag === "StorageUnavailable" ? failure : { message: `SPENDGATE_API_KEY: ${failure.message}` },
    ),
  )

/** Whom a stdio session acts as: the key that was given, or else the folder's default agent. */
export const stdioAgent = (
  secret: Redacted.Redacted | null,
): Effect.Effect<ApiKey, { readonly message: string }, Services> =>
  secret === null ? Access.defaultAgentKey() : namedAgent(secret)

/** The tools of one agent, on the service in this process. */
export const serveAgent = Effect.fnUntraced(function* (agent: ApiKey, stopping: Promise<void>) {
  const { publicUrl, mcpWaitSeconds } = yield* Deployment
  const current = Access.confirmAgent(agent)
  const runtime = yield* Effect.runtime<Services | Caller | Visiting>().pipe(
    Effect.provideService(Caller, (rechecked) => (rechecked ? Effect.succeed(agent) : current)),
    Effect.provideService(Visiting, () => ({ origin: publicUrl ?? "", address: null, key: current })),
  )
  const tools = [...keyedTools, ...agentTools]
  yield* Effect.promise(() => serveStdio<Services | Caller | Visiting>({ tools, runtime, mcpWaitSeconds, stopping }))
})
