import type { Route } from "../http/route.ts"

export const nullspendRoutes: ReadonlyArray<Route> = []
