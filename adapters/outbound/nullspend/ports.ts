import * as Context from "effect/Context"
import { Proposals } from "../../../ports/proposals.ts"
import { BudgetReport, CostReport } from "../../../ports/reports.ts"
import { type Connection, makeHttp } from "./http.ts"
import { remoteProposals } from "./proposals.ts"
import { remoteBudgets, remoteCosts } from "./reports.ts"

/** One agent's three ports, over a NullSpend deployment. They share one allowance of requests. Nothing is sent yet. */
export const nullspendPorts = ({ agentId, ...connection }: Connection & { readonly agentId: string }) => {
  const http = makeHttp(connection)
  const budgets = remoteBudgets(http)
  return Context.make(Proposals, remoteProposals(http, budgets, agentId)).pipe(
    Context.add(BudgetReport, budgets),
    Context.add(CostReport, remoteCosts(http)),
  )
}
