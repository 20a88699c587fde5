import type { Route } from "../../adapters/http/route.ts"
import type { DeploymentSettings } from "../../ports/deployment.ts"
import type { Channel } from "../../ports/notifier.ts"
import type { Env } from "./env.ts"

export const channelsFrom = (_env: Env, _deployment: DeploymentSettings): ReadonlyArray<Channel> => []

export const slackRoutesFrom = (_env: Env, _deployment: DeploymentSettings): ReadonlyArray<Route> => []
