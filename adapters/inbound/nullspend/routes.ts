import type { Route } from "../http/route.ts"
import { actionRoutes } from "./actions.ts"
import { budgetRoutes } from "./budgets.ts"
import { costRoutes } from "./costs.ts"
import { mcpProxyRoutes } from "./mcp-proxy.ts"
import { summaryAsMapsRoute, summaryRoute } from "./summary.ts"
import { toolCostRoutes } from "./tool-costs.ts"

const shared = [...actionRoutes, ...budgetRoutes, ...costRoutes]

/** NullSpend's MCP server reads the summary in another shape than its SDKs do, and only its URL can tell them apart. */
const forMcpServer = ({ endpoint, handle }: Route): Route => ({
  endpoint: {
    ...endpoint,
    id: `${endpoint.id}ForMcpServer`,
    path: `/nullspend-mcp${endpoint.path}`,
    summary: `For NullSpend's MCP server. ${endpoint.summary}`,
  },
  handle,
})

export const nullspendRoutes: ReadonlyArray<Route> = [
  ...shared,
  summaryRoute,
  ...mcpProxyRoutes,
  ...toolCostRoutes,
  ...[...shared, summaryAsMapsRoute].map(forMcpServer),
]
