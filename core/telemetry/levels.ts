import * as Effect from "effect/Effect"
import type { Caller } from "../../ports/model/key.ts"
import { Notifier, Outbox } from "../../ports/notifier.ts"
import { Records } from "../../ports/records.ts"
import { can } from "../access/authority.ts"
import { fullestLines } from "../budgets/status.ts"
import { utcDay } from "../ledger/time.ts"
import { observe } from "../ledger/transact.ts"

const PAGE = 500
const MAX_PAGES = 10

const pendingAt = Effect.fnUntraced(function* (nowMs: number) {
  const records = yield* Records
  const pending = { count: 0, oldestMs: nowMs }
  let cursor: string | undefined
  for (let pages = 0; pages < MAX_PAGES && (pages === 0 || cursor !== undefined); pages++) {
    const page = yield* records.actions({ status: "pending", nowMs, limit: PAGE, cursor })
    pending.count += page.data.length
    pending.oldestMs = Math.min(pending.oldestMs, ...page.data.map(({ createdAtMs }) => createdAtMs))
    cursor = page.cursor ?? undefined
  }
  return pending
})

/** How things stand in the store, and so the same from every process that shares it. */
export const readLevels = Effect.fnUntraced(function* (who: Caller) {
  yield* can(who, "read_all")
  const { nowMs, standing } = yield* observe({})
  const channels = (yield* Notifier).channels.map(({ name }) => name)
  const waiting = channels.length === 0 ? [] : yield* (yield* Outbox).waiting?.(channels) ?? Effect.succeed([])
  return {
    nowMs,
    frozen: standing.settings.frozen,
    budgets: yield* fullestLines(who),
    pending: yield* pendingAt(nowMs),
    today: (yield* (yield* Records).totals(utcDay(nowMs))).byKind,
    undelivered: channels.map((channel) => ({
      channel,
      count: waiting.find((each) => each.channel === channel)?.count ?? 0,
    })),
  }
})

export type Levels = Effect.Effect.Success<ReturnType<typeof readLevels>>
