import * as Effect from "effect/Effect"
import { type Measures, sumMeasures } from "../../ports/model/totals.ts"
import { Records } from "../../ports/records.ts"
import { DAY_MS, utcDay } from "../ledger/time.ts"
import { observe } from "../ledger/transact.ts"

/** Settled spending over the last `days` UTC days, today included. */
export const totalsOver = Effect.fnUntraced(function* (days: number) {
  const records = yield* Records
  const { nowMs } = yield* observe({})
  const sinceDay = utcDay(nowMs - (days - 1) * DAY_MS)
  return { sinceDay, nowMs, ...(yield* records.totals(sinceDay)) }
})

/** Sums rows that share a name, costliest first. `row` is the first of each group. */
export const sumBy = <R extends Measures>(rows: ReadonlyArray<R>, nameOf: (row: R) => string) => {
  const groups = new Map<string, { readonly row: R; readonly members: Array<R> }>()
  for (const row of rows) {
    const group = groups.get(nameOf(row)) ?? { row, members: [] }
    group.members.push(row)
    groups.set(nameOf(row), group)
  }
  return [...groups]
    .map(([name, { row, members }]) => ({ name, row, ...sumMeasures(members) }))
    .sort((a, b) => b.spentMicros - a.spentMicros || (a.name < b.name ? -1 : 1))
}
