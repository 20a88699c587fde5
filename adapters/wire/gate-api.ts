import { SettleBody, SpendBody } from "../../core/gate/request.ts"
import { endpoint } from "./endpoint.ts"
import { DecisionReply, SpendReply } from "./spend.ts"

export const gateApi = {
  authorizeSpend: endpoint({
    id: "authorizeSpend",
    method: "POST",
    path: "/v1/spends",
    access: "agent",
    summary: "Ask before paying. An approved spend is held against every matching budget.",
    body: SpendBody,
    reply: DecisionReply,
  }),
  settleSpend: endpoint({
    id: "settleSpend",
    method: "POST",
    path: "/v1/spends/:id/settle",
    access: "agent",
    summary: "Record what a held spend really cost.",
    body: SettleBody,
    reply: SpendReply,
  }),
  releaseSpend: endpoint({
    id: "releaseSpend",
    method: "POST",
    path: "/v1/spends/:id/release",
    access: "agent",
    summary: "Give back a hold when nothing was paid.",
    reply: SpendReply,
  }),
  getSpend: endpoint({
    id: "getSpend",
    method: "GET",
    path: "/v1/spends/:id",
    access: "agent",
    summary: "Read one of your own spends.",
    reply: SpendReply,
  }),
}
