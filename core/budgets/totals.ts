import { reportedAs, type Spend } from "../../ports/model/spend.ts"
import { type Measures, measuresOf, type TotalsDelta } from "../../ports/model/totals.ts"
import { utcDay } from "../ledger/time.ts"

const contribution = (spend: Spend | null, sign: 1 | -1): ReadonlyArray<TotalsDelta> => {
  if (spend?.status !== "settled") return []
  const { usage, keyId, merchant, source, estimated, keyTags } = spend
  const measures: Measures = {
    spentMicros: spend.amountMicros,
    requests: 1,
    inputTokens: usage.inputTokens ?? 0,
    outputTokens: usage.outputTokens ?? 0,
    cachedInputTokens: usage.cachedInputTokens ?? 0,
    reasoningTokens: usage.reasoningTokens ?? 0,
    durationMs: usage.durationMs ?? 0,
    timedRequests: usage.durationMs === undefined ? 0 : 1,
    inputMicros: usage.costBreakdown?.input ?? 0,
    outputMicros: usage.costBreakdown?.output ?? 0,
    cachedMicros: usage.costBreakdown?.cached ?? 0,
    reasoningMicros: usage.costBreakdown?.reasoning ?? 0,
  }
  return [
    {
      day: utcDay(spend.createdAtMs),
      kind: { keyId, merchant, source, estimated, ...reportedAs(spend), ...(keyTags && { keyTags }) },
      traceId: usage.traceId ?? null,
      measures: sign === 1 ? measures : measuresOf((measure) => 0 - measures[measure]),
    },
  ]
}

/** Takes what a spend was out of the daily totals, and puts in what it has become. */
export const totalsDeltas = (before: Spend | null, after: Spend): ReadonlyArray<TotalsDelta> => [
  ...contribution(before, -1),
  ...contribution(after, 1),
]
