import * as Effect from "effect/Effect"
import { blankKey } from "../../../core/access/authenticate.ts"
import { Deployment } from "../../../ports/deployment.ts"
import type { Proposals } from "../../../ports/proposals.ts"
import type { BudgetReport, CostReport } from "../../../ports/reports.ts"
import type { Services } from "../http/route.ts"
import { nullspendTools } from "./agent-tools.ts"
import { scoreTool, Visiting } from "./public-tools.ts"
import { serveStdio } from "./stdio.ts"
import { failed, type Tool } from "./tool.ts"

type Needs = Services | Visiting | Proposals | BudgetReport | CostReport

/** Scores are computed in this process, so they are not metered. */
const LOCAL_KEY = blankKey({ id: "local", role: "agent", prefix: "", label: null, origin: "stdio", createdAtMs: 0 })

/** A deployment that has stopped answering must not keep this process from ending. */
const cutShortOnExit = <R>(tool: Tool<R>): Tool<R> => ({
  ...tool,
  run: (call) =>
    Effect.raceFirst(
      tool.run(call),
      call.stopping.pipe(
        Effect.andThen(Effect.sleep(3000)),
        Effect.as(failed("This server was stopped before NullSpend answered.")),
      ),
    ),
})

/** The seven tools on a NullSpend deployment, and `score_spend`, which needs none. */
export const serveNullSpendTools = Effect.fnUntraced(function* (stopping: Promise<void>) {
  const { mcpWaitSeconds } = yield* Deployment
  const visitor = () => ({ origin: "", address: null, key: Effect.succeed(LOCAL_KEY) })
  const runtime = yield* Effect.provideService(Effect.runtime<Needs>(), Visiting, visitor)
  const tools = [...nullspendTools.map(cutShortOnExit), scoreTool]
  const serverInfo = { name: "nullspend", version: "0.1.0" }
  yield* Effect.promise(() => serveStdio<Needs>({ tools, runtime, mcpWaitSeconds, stopping, serverInfo }))
})
