import { withDiscovery } from "../../adapters/discovery/routes.ts"
import { gateRoutes } from "../../adapters/http/gate.ts"
import { ownerRoutes } from "../../adapters/http/owner.ts"
import { publicRoutes } from "../../adapters/http/public.ts"
import { type Assets, type Handler, makeHandler } from "../../adapters/http/router.ts"
import { mcpRoutes } from "../../adapters/mcp/http.ts"
import { nullspendRoutes } from "../../adapters/nullspend/routes.ts"
import { webRoutes } from "../../adapters/web/routes.ts"
import type { DeploymentSettings } from "../../ports/deployment.ts"
import type { Env } from "./env.ts"
import { slackRoutesFrom } from "./notifications.ts"
import { proxyRoutesFrom } from "./proxy.ts"

/** Every route, the same on every host. */
export const handlerFrom = (env: Env, deployment: DeploymentSettings, assets: Assets): Handler =>
  makeHandler(
    withDiscovery([
      ...publicRoutes,
      ...mcpRoutes,
      ...gateRoutes,
      ...proxyRoutesFrom(env),
      ...nullspendRoutes,
      ...ownerRoutes,
      ...webRoutes,
      ...slackRoutesFrom(env, deployment),
    ]),
    assets,
  )
