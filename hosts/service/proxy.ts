import type { Route } from "../../adapters/http/route.ts"
import type { Env } from "./env.ts"

export const proxyRoutesFrom = (_env: Env): ReadonlyArray<Route> => []
