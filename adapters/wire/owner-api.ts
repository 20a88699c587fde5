import * as Schema from "effect/Schema"
import { KeyPatch, NewKey } from "../../core/access/keys.ts"
import { Approval, Rejection } from "../../core/approvals/decide.ts"
import { BudgetPatch, NewBudget } from "../../core/budgets/manage.ts"
import { CorrectionBody } from "../../core/gate/request.ts"
import { ACTION_STATUSES } from "../../ports/model/action.ts"
import { Flag, field, Instant, Keyword, optional, required, Text, Whole } from "../../ports/model/fields.ts"
import { Policy, Rule } from "../../ports/model/policy.ts"
import { SPEND_STATUSES } from "../../ports/model/spend.ts"
import { ActionReply } from "./action.ts"
import { BudgetReply } from "./budget.ts"
import { Maybe, PageOf, paging, Strings, Usd } from "./common.ts"
import type { Endpoint } from "./endpoint.ts"
import { EntryReply } from "./journal.ts"
import { KeyReply } from "./key.ts"
import { OverviewReply } from "./overview.ts"
import { SpendReply } from "./spend.ts"

const owner = <const M extends Endpoint["method"], const P extends string, const S extends Partial<Endpoint>>(
  id: string,
  method: M,
  path: P,
  summary: string,
  shapes: S,
) => ({ id, method, path: `/v1/admin${path}` as const, access: "owner" as const, summary, ...shapes })

const Paging = Schema.Struct(paging)

export const SpendQuery = Schema.Struct({
  from: optional(Instant, "Held at or after this time."),
  to: optional(Instant, "Held before this time."),
  key_id: optional(Text(128), "Only this key's."),
  merchant: optional(Text(2048), "Only at this merchant, or its subdomains."),
  model: optional(Text(200), "Only for this model."),
  status: optional(Keyword(SPEND_STATUSES), "Only in this state."),
})

const Sequence = field(Schema.String, "must be the cursor of the page before", (text) =>
  /^\d{1,15}$/.test(text) ? text : undefined,
)

const Freeze = Schema.Struct({ frozen: required(Flag, "While true, every spend of every key is blocked.") })

const IssuedKeyReply = Schema.Struct({
  ...KeyReply.fields,
  key: Schema.String.annotations({ description: "Shown only this once." }),
})

export const ExposureReply = Schema.Struct({
  hours: Schema.Number,
  ceiling: Maybe(Usd).annotations({
    description: "The most that can be approved in that time with no human; null if unbounded.",
  }),
  unbounded_because: Maybe(Schema.String),
  keys: Schema.Array(
    Schema.Struct({
      key_id: Schema.String,
      label: Maybe(Schema.String),
      ceiling: Maybe(Usd),
      unbounded_because: Maybe(Schema.String),
    }),
  ),
  assumes: Strings,
})

export const ownerApi = {
  createKey: owner("issueKey", "POST", "/keys", "Make an agent or owner key.", {
    body: NewKey,
    reply: IssuedKeyReply,
    status: 201,
  }),
  listKeys: owner("listKeys", "GET", "/keys", "List agent and owner keys.", { query: Paging, reply: PageOf(KeyReply) }),
  updateKey: owner("updateKey", "PATCH", "/keys/:id", "Freeze, unfreeze or rename a key.", {
    body: KeyPatch,
    reply: KeyReply,
  }),
  revokeKey: owner("revokeKey", "DELETE", "/keys/:id", "Revoke a key for good.", { reply: KeyReply }),

  createBudget: owner("createBudget", "POST", "/budgets", "Make a budget.", {
    body: NewBudget,
    reply: BudgetReply,
    status: 201,
  }),
  listBudgets: owner("listBudgets", "GET", "/budgets", "List budgets.", { query: Paging, reply: PageOf(BudgetReply) }),
  getBudget: owner("getBudget", "GET", "/budgets/:id", "Read a budget.", { reply: BudgetReply }),
  updateBudget: owner("updateBudget", "PATCH", "/budgets/:id", "Change a budget's limit or policy.", {
    body: BudgetPatch,
    reply: BudgetReply,
  }),
  deleteBudget: owner("deleteBudget", "DELETE", "/budgets/:id", "Delete a budget.", {
    reply: Schema.Struct({ id: Schema.String, deleted: Schema.Literal(true) }),
  }),

  listActions: owner("listActions", "GET", "/actions", "List what agents have asked of a human.", {
    query: Schema.Struct({ status: optional(Keyword(ACTION_STATUSES), "Only in this state."), ...paging }),
    reply: PageOf(ActionReply),
  }),
  approveAction: owner("approveAction", "POST", "/actions/:id/approve", "Approve a pending action.", {
    body: Approval,
    reply: ActionReply,
  }),
  rejectAction: owner("rejectAction", "POST", "/actions/:id/reject", "Reject a pending action.", {
    body: Rejection,
    reply: ActionReply,
  }),

  getPolicy: owner("getOwnerPolicy", "GET", "/policy", "Read the policy.", { reply: Policy }),
  putPolicy: owner("putOwnerPolicy", "PUT", "/policy", "Replace the policy. Omitted keys take their defaults.", {
    body: Policy,
    reply: Policy,
  }),
  addRule: owner("addRule", "POST", "/policy/rules", "Add one rule to the policy.", { body: Rule, reply: Policy }),
  getFreeze: owner("getFreeze", "GET", "/freeze", "Read whether all spending is frozen.", { reply: Freeze }),
  putFreeze: owner("putFreeze", "PUT", "/freeze", "Freeze or unfreeze all spending.", { body: Freeze, reply: Freeze }),

  listSpends: owner("listSpends", "GET", "/spends", "List spends.", {
    query: Schema.Struct({ ...SpendQuery.fields, ...paging }),
    reply: PageOf(SpendReply),
  }),
  correctSpend: owner("correctSpend", "POST", "/spends/:id/correct", "Set what a spend really cost.", {
    body: CorrectionBody,
    reply: SpendReply,
  }),
  listJournal: owner("listJournal", "GET", "/audit", "Read the journal, blocked spends included.", {
    query: Schema.Struct({ ...paging, cursor: optional(Sequence, "The cursor of the page before.") }),
    reply: PageOf(EntryReply),
  }),
  exportJournal: owner(
    "exportJournal",
    "GET",
    "/audit/stored",
    "The journal as it is stored, oldest first, for backtests.",
    {
      query: Schema.Struct({
        after: optional(Whole(0, Number.MAX_SAFE_INTEGER), "The last sequence number already read (0)."),
      }),
      reply: Schema.Struct({ data: Schema.Array(Schema.Unknown) }),
    },
  ),
  getOverview: owner("getOverview", "GET", "/summary", "Settled spending by day, key, merchant and model.", {
    query: Schema.Struct({ days: optional(Whole(1, 366), "UTC days to cover, today included (30).") }),
    reply: OverviewReply,
  }),
  getExposure: owner("getExposure", "GET", "/exposure", "The most that can be approved with no human.", {
    query: Schema.Struct({ hours: optional(Whole(1, 8784), "How far ahead to look (12).") }),
    reply: ExposureReply,
  }),
}
