import { BUDGET_POLICIES, ENTITY_TYPES, INTERVALS } from "../../../ports/model/budget.ts"
import type { ReplyOf } from "../../sdk/client/call.ts"
import type { Family } from "./command.ts"
import { mistyped } from "./failure.ts"
import { gather, keyIdOf, keyLabels } from "./lists.ts"
import { argument, dollars, keyword, optional, text } from "./options.ts"
import { type Lines, show, table, usd, utc } from "./output.ts"
import { ownerCommand } from "./owner.ts"

type Budget = ReplyOf<"GET /v1/admin/budgets/:id">

export const scopeOf = ({ entity_type: type, entity_id: id }: Pick<Budget, "entity_type" | "entity_id">): string =>
  type === "org" ? "org" : id === "*" ? `each ${type}` : `${type} ${id}`

const periodOf = ({ reset_interval: interval, time_zone: zone }: Budget) =>
  interval === null ? "in total" : `${interval}${zone === "UTC" ? "" : ` (${zone})`}`

const summary = (verb: string) => (budget: Budget) => [
  `${verb} budget ${budget.id}: ${usd(budget.limit)} ${periodOf(budget)} for ${scopeOf(budget)}, ${budget.policy}.`,
  `${usd(budget.remaining)} remains${budget.resets_at === null ? "" : ` until ${utc(budget.resets_at)}`}.`,
  ...(budget.limit === 0 && budget.policy !== "warn"
    ? [
        `A limit of $0 stops every spend. If the shell took $50 for a variable, run: spendgate budgets delete ${budget.id}`,
      ]
    : []),
]

const listing = (budgets: ReadonlyArray<Budget>, labelOf: (keyId: string) => string): Lines => {
  const named = (budget: Budget) => (budget.entity_type === "api_key" ? labelOf(budget.entity_id) : budget.entity_id)
  return [
    ...table(budgets, {
      FOR: (budget) => scopeOf({ ...budget, entity_id: named(budget) }),
      LIMIT: (budget) => budget.limit,
      PERIOD: periodOf,
      ...(budgets.some(({ raised }) => raised > 0) && { RAISED: (budget: Budget) => budget.raised }),
      SPENT: (budget) => budget.spent,
      HELD: (budget) => budget.held,
      REMAINING: (budget) => budget.remaining,
      POLICY: (budget) => budget.policy,
      ID: (budget) => budget.id,
    }),
    ...(budgets.some(({ entities }) => entities.length > 1)
      ? ["", 'An "each" budget shows its fullest counter. For the others: spendgate budgets get ID']
      : []),
  ]
}

const list = ownerCommand(
  "budgets",
  { about: "List budgets, with what is spent, held and left of each.", examples: [""], takes: {} },
  async (call, { json }) => {
    const budgets = await gather((query) => call("GET /v1/admin/budgets", { query }))
    const labelOf = await keyLabels(call)
    show(json, budgets, ({ data }) =>
      data.length === 0
        ? ["No budgets yet. Make one: spendgate budgets create --limit 50 --reset-interval daily"]
        : listing(data, labelOf),
    )
  },
)

const id = argument("id", "The budget's id.")
const limit = dollars("limit", "US dollars a period, such as 5, '$5' or 1,000.50. 0 blocks every spend above 0.")
const policy = optional(keyword("policy", BUDGET_POLICIES, "Over the limit: block (the default), ask, or only notify."))

const get = ownerCommand(
  "budgets get",
  { about: "Show one budget, with its fullest counters.", examples: ["ID"], takes: { id } },
  async (call, { id, json }) => {
    const budget = await call("GET /v1/admin/budgets/:id", { id: id.trim() })
    const labelOf = await keyLabels(call)
    const counters = table(budget.entities, {
      [budget.entity_type.toUpperCase()]: ({ entity_id: id }) => (budget.entity_type === "api_key" ? labelOf(id) : id),
      RAISED: (counter) => counter.raised,
      SPENT: (counter) => counter.spent,
      HELD: (counter) => counter.held,
      REMAINING: (counter) => counter.remaining,
    })
    show(json, budget, () => [
      ...listing([{ ...budget, entities: [] }], labelOf),
      ...(budget.entities.length > 0 ? ["", ...counters] : []),
      ...(budget.resets_at === null ? [] : ["", `Resets at ${utc(budget.resets_at)}.`]),
    ])
  },
)

const create = ownerCommand(
  "budgets create",
  {
    about: "Make a budget.",
    examples: [
      "--limit 50 --reset-interval daily",
      "--limit 1,000 --reset-interval monthly --key researcher --policy soft_block",
      "--limit 5 --entity-type session",
      "--limit 20 --reset-interval weekly --entity-type merchant --entity-id openai.com",
    ],
    takes: {
      limit,
      interval: optional(keyword("reset-interval", [...INTERVALS, "never"], "The calendar period (never).")),
      zone: optional(text("time-zone", "ZONE", "Where the periods begin, such as Europe/Paris (UTC).")),
      key: optional(text("key", "KEY", "For one agent key, by its id or label.")),
      type: optional(keyword("entity-type", ENTITY_TYPES, "What spends are counted by (org).")),
      entity: optional(text("entity-id", "ID", "One entity of that type. Without it, each has its own counter.")),
      policy,
    },
  },
  async (call, { limit, interval = "never", zone, key, type, entity, policy, json }) => {
    if (key !== undefined && (type !== undefined || entity !== undefined))
      throw mistyped("Give --key, or --entity-type and --entity-id, not both.")
    if (entity !== undefined && (type ?? "org") === "org")
      throw mistyped("--entity-id needs an --entity-type other than org.")
    const body = {
      entity_type: key === undefined ? (type ?? "org") : "api_key",
      entity_id: key === undefined ? entity : await keyIdOf(call, key),
      limit,
      reset_interval: interval === "never" ? null : interval,
      time_zone: zone,
      policy,
    }
    show(json, await call("POST /v1/admin/budgets", { body }), summary("Made"))
  },
)

const update = ownerCommand(
  "budgets update",
  {
    about: "Change a budget's limit or policy.",
    examples: ["ID --limit 80", "ID --policy warn"],
    takes: { id, limit: optional(limit), policy },
  },
  async (call, { id, limit, policy, json }) => {
    if (limit === undefined && policy === undefined) throw mistyped("Give --limit, --policy or both.")
    show(
      json,
      await call("PATCH /v1/admin/budgets/:id", { id: id.trim(), body: { limit, policy } }),
      summary("Changed"),
    )
  },
)

const remove = ownerCommand(
  "budgets delete",
  { about: "Delete a budget. Its spends stay in the ledger.", examples: ["ID"], takes: { id } },
  async (call, { id, json }) =>
    show(json, await call("DELETE /v1/admin/budgets/:id", { id: id.trim() }), ({ id }) => [`Deleted budget ${id}.`]),
)

export const budgets: Family = [list, create, get, update, remove]
