import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { logOutage } from "../../../core/telemetry/failures.ts"
import { Monitor, makeActivity } from "../../../core/telemetry/monitor.ts"
import { Telemetry } from "../../../core/telemetry/service.ts"
import { errorBody } from "../../wire/common.ts"
import { json } from "../http/message.ts"
import { open } from "../http/public.ts"
import { callerOf, type Route } from "../http/route.ts"
import { metricsText } from "./metrics.ts"

const NOT_READY = errorBody({ code: "database_unavailable", message: "The database is not taking writes." })

const PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"

export const telemetryRoutes: ReadonlyArray<Route> = [
  open(
    "ready",
    "GET",
    "/ready",
    "200 if a spend could be stored now; 503 while writes fail or the server is stopping.",
    { reply: Schema.Struct({ ready: Schema.Literal(true) }) },
    () => Effect.map(Telemetry.isReady(), (ready) => (ready ? json(200, { ready }) : json(503, NOT_READY))),
  ),
  {
    endpoint: {
      id: "getMetrics",
      method: "GET",
      path: "/metrics",
      summary: "Metrics, in Prometheus's text format.",
      access: "owner",
      deed: "read_all",
      contentType: PROMETHEUS,
    },
    handle: Effect.fnUntraced(function* (incoming) {
      const levels = yield* Effect.catchTag(
        Telemetry.levels(yield* callerOf(incoming, "read_all")),
        "StorageUnavailable",
        (failure) => Effect.as(logOutage(failure), null),
      )
      const body = metricsText((yield* Monitor) ?? makeActivity(), levels)
      return { status: 200, headers: { "Content-Type": PROMETHEUS, "Cache-Control": "no-store" }, body }
    }),
  },
]
