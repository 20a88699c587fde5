import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { overview } from "../../core/reports/overview.ts"
import { toUsd } from "../../ports/model/money.ts"
import { Usd } from "./common.ts"

const Shares = Schema.Array(Schema.Struct({ name: Schema.String, spent: Usd, spends: Schema.Number }))

export const OverviewReply = Schema.Struct({
  since: Schema.String.annotations({ description: "The first UTC day counted." }),
  spent: Usd.annotations({ description: "Settled money, estimated spends included." }),
  estimated: Usd,
  spends: Schema.Number,
  by_day: Schema.Array(Schema.Struct({ day: Schema.String, spent: Usd, estimated: Usd })),
  by_key: Shares.annotations({ description: "The 100 costliest, by key id. So too the next two." }),
  by_merchant: Shares,
  by_model: Shares,
  model_calls_unlimited: Schema.Boolean,
  observing: Schema.Boolean.annotations({ description: "The policy's mode is observe." }),
})

type Overview = Effect.Effect.Success<ReturnType<typeof overview>>

const shares = (groups: Overview["byKey"]) =>
  groups.slice(0, 100).map(({ name, spentMicros, requests }) => ({ name, spent: toUsd(spentMicros), spends: requests }))

const usdIn = (rows: Overview["byDay"]) => toUsd(rows.reduce((sum, { spentMicros }) => sum + spentMicros, 0))

export const presentOverview = (report: Overview): typeof OverviewReply.Type => ({
  since: report.sinceDay,
  spent: toUsd(report.total.spentMicros),
  estimated: toUsd(report.estimatedMicros),
  spends: report.total.requests,
  by_day: [...new Set(report.byDay.map(({ day }) => day))].map((day) => {
    const rows = report.byDay.filter((row) => row.day === day)
    return { day, spent: usdIn(rows), estimated: usdIn(rows.filter(({ estimated }) => estimated)) }
  }),
  by_key: shares(report.byKey),
  by_merchant: shares(report.byMerchant),
  by_model: shares(report.byModel),
  model_calls_unlimited: report.modelCallsUnlimited,
  observing: report.observing,
})
