// The browser build, since the other needs Node's Buffer, which a Worker lacks.
import { stringify } from "csv-stringify/browser/esm/sync"
import * as Effect from "effect/Effect"
import { Access } from "../../../core/access/service.ts"
import { Reports } from "../../../core/reports/service.ts"
import { Conflict } from "../../../ports/model/errors.ts"
import type { Caller } from "../../../ports/model/key.ts"
import type { Page } from "../../../ports/model/page.ts"
import type { Spend } from "../../../ports/model/spend.ts"
import type { SpendFilter } from "../../../ports/records.ts"
import { presentSpend } from "../../wire/spend.ts"

const PAGE_ROWS = 2500

/** With the reads that find the owner and the keys, this stays within a Worker's 50 queries. */
const MAX_PAGES = 40

const COLUMNS: Array<keyof ReturnType<typeof presentSpend> | "key_label"> = [
  "id",
  "created_at",
  "status",
  "amount",
  "held_amount",
  "estimated",
  "merchant",
  "category",
  "purpose",
  "key_id",
  "key_label",
  "source",
  "agent_id",
  "session_id",
  "customer",
  "tags",
  "provider",
  "model",
  "input_tokens",
  "output_tokens",
  "action_id",
  "closed_at",
]

const FORMAT = {
  columns: COLUMNS,
  escape_formulas: true,
  record_delimiter: "\r\n",
  quoted_match: /[\r\n;\t]/,
  cast: { boolean: String },
}

/** Every matching spend, newest first. All is read before any is sent, so a failure is an error and never a short file. */
export const spendsCsv = Effect.fnUntraced(function* (who: Caller, filter: SpendFilter) {
  const labels = yield* Access.keyLabels()
  const parts: Array<string> = []
  let cursor: string | undefined
  while (parts.length < MAX_PAGES) {
    const page: Page<Spend> = yield* Reports.spends(who, { ...filter, limit: PAGE_ROWS, cursor })
    const rows = page.data.map((spend) => ({ ...presentSpend(spend), key_label: labels.get(spend.keyId) }))
    parts.push(stringify(rows, { ...FORMAT, header: parts.length === 0 }))
    if (page.cursor === null) return new TextEncoder().encode(parts.join(""))
    cursor = page.cursor
  }
  return yield* new Conflict({
    code: "limit_exceeded",
    message: `More than ${(PAGE_ROWS * MAX_PAGES).toLocaleString("en-US")} spends match, which is the most that one file holds. Export shorter periods, with from and to.`,
  })
})
