import * as Effect from "effect/Effect"
import { randomHex } from "../../../../core/ledger/digest.ts"
import { sumBy } from "../../../../core/reports/spending.ts"
import { asOf } from "../../../../ports/model/action.ts"
import type { Counter } from "../../../../ports/model/budget.ts"
import { firstIdAt } from "../../../../ports/model/id.ts"
import type { StoredEntry } from "../../../../ports/model/journal.ts"
import { pageOf } from "../../../../ports/model/page.ts"
import { reportedAs, type Spend } from "../../../../ports/model/spend.ts"
import { Records, type SpendFilter } from "../../../../ports/records.ts"
import { firstOf, nameOf, type State } from "./state.ts"

const agrees = <A>(wanted: A | undefined, actual: A) => wanted === undefined || wanted === actual

const passes = (filter: SpendFilter, spend: Spend): boolean =>
  agrees(filter.keyId, spend.keyId) &&
  agrees(filter.status, spend.status) &&
  agrees(filter.provider, reportedAs(spend).provider) &&
  agrees(filter.model, reportedAs(spend).model) &&
  agrees(filter.actionId, spend.actionId) &&
  agrees(filter.sessionId, spend.sessionId) &&
  agrees(filter.requestId, spend.usage.requestId) &&
  agrees(filter.traceId, spend.usage.traceId) &&
  (filter.sources?.includes(spend.source) ?? true) &&
  (filter.label === undefined || spend.labels.includes(filter.label)) &&
  Object.entries(filter.tags ?? {}).every(([name, value]) => spend.tags[name] === value)

export function* entriesAfter(state: State, sequence: number): Generator<StoredEntry> {
  for (let entry = state.journal[sequence]; entry !== undefined; entry = state.journal[entry.sequence]) yield entry
}

/** From the index of open holds, so that a sweep does not walk all history. */
const heldSpends = (state: State, before = "~", from = "") =>
  [...state.heldIds]
    .filter((id) => id >= from && id < before)
    .sort()
    .reverse()
    .flatMap((id) => state.spends.get(id) ?? [])

const fullness = ({ spentMicros, heldMicros, raisedMicros }: Counter) => spentMicros + heldMicros - raisedMicros

export const memoryRecords = (state: State) => {
  const totalsSince = (sinceDay: string) =>
    [...state.totals.values()]
      .filter(({ day, measures }) => day >= sinceDay && measures.requests > 0)
      .map(({ measures, ...rest }) => ({ ...rest, ...measures }))
  return Records.of({
    keyByHash: (hash) => Effect.sync(() => state.keys.get(state.keyIdsByHash.get(hash) ?? "") ?? null),
    keys: Effect.sync(() => [...state.keys.values()].filter(({ role }) => role !== "free").reverse()),
    fullestCounters: (budgetIds, nowMs, top) =>
      Effect.sync(() =>
        budgetIds.flatMap((id) =>
          [...state.counters.values()]
            .flatMap((counters) => counters.get(id) ?? [])
            .filter(({ endMs }) => nowMs < endMs)
            .sort((a, b) => fullness(b) - fullness(a) || (a.label < b.label ? -1 : 1))
            .slice(0, top),
        ),
      ),
    actions: ({ nowMs, status, keyId, limit, cursor }) =>
      Effect.sync(() => {
        const found = firstOf(
          state.actions.descending(cursor),
          limit + 1,
          (action) => agrees(keyId, action.keyId) && agrees(status, asOf(action, nowMs).status),
        )
        return pageOf(
          found.map((action) => asOf(action, nowMs)),
          limit,
          ({ id }) => id,
        )
      }),
    spends: (query) =>
      Effect.sync(() => {
        const { limit, cursor = "~", fromMs = 0, toMs } = query
        const [before] = [cursor, toMs === undefined ? "~" : firstIdAt("spend", toMs)].sort()
        const found = firstOf(
          query.status === "held"
            ? heldSpends(state, before, firstIdAt("spend", fromMs))
            : state.spends.descending(before, firstIdAt("spend", fromMs)),
          limit + 1,
          (spend) => passes(query, spend),
        )
        return pageOf(found, limit, ({ id }) => id)
      }),
    journal: ({ limit, cursor }) =>
      Effect.sync(() => {
        const end = Math.max(0, Math.min(state.journal.length, cursor === undefined ? Infinity : Number(cursor) - 1))
        return pageOf(state.journal.slice(Math.max(0, end - limit - 1), end).reverse(), limit, ({ sequence }) =>
          String(sequence),
        )
      }),
    journalAfter: (sequence, limit) => Effect.sync(() => state.journal.slice(sequence, sequence + limit)),
    totals: (sinceDay) =>
      Effect.sync(() => ({
        byDay: sumBy(totalsSince(sinceDay), ({ day, kind }) => nameOf(day, kind.estimated))
          .sort((a, b) => (a.name < b.name ? -1 : 1))
          .map(({ row, spentMicros }) => ({ day: row.day, estimated: row.kind.estimated, spentMicros })),
        byKind: sumBy(totalsSince(sinceDay), ({ kind }) => nameOf(kind)).map(({ name: _, row, ...measures }) => ({
          ...row.kind,
          ...measures,
        })),
      })),
    traces: ({ sinceDay, limit, withEstimated }) =>
      Effect.sync(() =>
        sumBy(
          totalsSince(sinceDay).filter(({ traceId, kind }) => traceId !== null && (withEstimated || !kind.estimated)),
          ({ traceId }) => traceId ?? "",
        )
          .slice(0, limit)
          .map(({ name, spentMicros, requests }) => ({ traceId: name, spentMicros, requests })),
      ),
    secret: Effect.succeed(randomHex(64)),
  })
}
