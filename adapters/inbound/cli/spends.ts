import { SPEND_STATUSES } from "../../../ports/model/spend.ts"
import type { Family } from "./command.ts"
import { gather, keyIdOf, keyLabels, moreAfter, paging } from "./lists.ts"
import { argument, dollars, keyword, optional, text } from "./options.ts"
import { show, table, usd, utc } from "./output.ts"
import { ownerCommand } from "./owner.ts"

const list = ownerCommand(
  "spends",
  {
    about: "List spends, newest first.",
    examples: ["", "--key researcher --from 2026-01-01 --to 2026-02-01", "--status held --json"],
    takes: {
      from: optional(text("from", "TIME", "Held at or after this UTC date, or this ISO 8601 time.")),
      to: optional(text("to", "TIME", "Held before this date or time.")),
      key: optional(text("key", "KEY", "Only this key's, by its id or label.")),
      merchant: optional(text("merchant", "HOST", "Only at this merchant, or its subdomains.")),
      model: optional(text("model", "NAME", "Only for this model.")),
      status: optional(keyword("status", SPEND_STATUSES, "Only in this state.")),
      ...paging,
    },
  },
  async (call, { from, to, key, merchant, model, status, limit = 50, cursor, json }) => {
    const filter = { from, to, key_id: key && (await keyIdOf(call, key)), merchant, model, status }
    const page = await gather((at) => call("GET /v1/admin/spends", { query: { ...filter, ...at } }), limit, cursor)
    const labelOf = await keyLabels(call)
    show(json, page, ({ data }) => {
      if (data.length === 0) return [Object.values(filter).some(Boolean) ? "No spend matches." : "No spends yet."]
      const rows = table(data, {
        TIME: (spend) => utc(spend.created_at),
        AMOUNT: (spend) => spend.amount,
        STATUS: (spend) => (spend.estimated ? `${spend.status} (estimated)` : spend.status),
        KEY: (spend) => labelOf(spend.key_id),
        MERCHANT: (spend) => spend.merchant ?? spend.provider,
        FOR: (spend) => spend.model ?? spend.category,
        ID: (spend) => spend.id,
      })
      return [...rows, ...moreAfter(page)]
    })
  },
)

const correct = ownerCommand(
  "spends correct",
  {
    about: "Set what a spend really cost. The journal keeps both amounts.",
    examples: ["ID --amount 0 --reason Refunded"],
    takes: {
      id: argument("id", "The spend's id."),
      amount: dollars("amount", "What was really paid."),
      reason: text("reason", "TEXT", "Why, for the journal."),
    },
  },
  async (call, { id, amount, reason, json }) =>
    show(
      json,
      await call("POST /v1/admin/spends/:id/correct", { id: id.trim(), body: { amount, reason } }),
      (spend) => [`Spend ${spend.id} now counts as ${usd(spend.amount)}.`],
    ),
)

export const spends: Family = [list, correct]
