import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Runtime from "effect/Runtime"
import { type Env, urlSetting } from "../service/env.ts"
import { slackApproversFrom, slackAppTokenFrom } from "../service/notifications.ts"
import type { ServiceRuntime } from "../service/runtime.ts"

/** Starts taking Slack's clicks over Socket Mode, if it is configured. Resolves to the way to stop, without waiting for Slack. */
export const startSlackSocket = async (env: Env, runtime: ServiceRuntime): Promise<() => Promise<void>> => {
  const appToken = slackAppTokenFrom(env)
  if (appToken === null) return async () => {}
  const apiUrl = urlSetting(env, "SLACK_API_URL") ?? "https://slack.com/api"
  const approvers = slackApproversFrom(env)
  if (approvers.size === 0)
    Runtime.runSync(runtime, Effect.logWarning("slack: nobody can decide from Slack until SLACK_APPROVERS is set"))
  const { takeClicksBySocket } = await import("../../adapters/inbound/slack/socket.ts")
  const taking = Runtime.runFork(runtime, takeClicksBySocket({ appToken, apiUrl, approvers }))
  return () => Effect.runPromise(Effect.asVoid(Fiber.interrupt(taking)))
}
