import * as Effect from "effect/Effect"
import { sumMeasures } from "../../ports/model/totals.ts"
import { Records } from "../../ports/records.ts"
import { attribute, NO_ATTRIBUTION } from "../budgets/labels.ts"
import { linesFor } from "../budgets/lines.ts"
import { observe } from "../ledger/transact.ts"
import { classifyMerchant } from "../scoring/merchant.ts"
import { sumBy, totalsOver } from "./spending.ts"

/** True while some agent key could call some provider through the proxy with no blocking budget and no allowance. */
export const modelCallsUnlimited = Effect.gen(function* () {
  const keys = yield* (yield* Records).keys
  const moment = yield* observe({})
  const { policy } = moment.standing.settings
  const exempt = policy.rules.some((rule) => rule.skip_allowance && [rule.source ?? "llm"].flat().includes("llm"))
  if (!exempt && policy.unattended_daily_limit !== null) return false
  const calls = keys
    .filter(({ role, revokedAtMs }) => role === "agent" && revokedAtMs === null)
    .flatMap((key) =>
      ["openai", "anthropic"].map((name) =>
        attribute(key, { ...NO_ATTRIBUTION, category: "api_call" }, classifyMerchant(name)),
      ),
    )
  // A budget on a session, an agent, a customer or a tag that the request picks can be left by picking another.
  const binds = (label: string) => !/^(session|agent|customer):|^tag:$/.test(label)
  return calls.some(({ labels }) =>
    linesFor(moment, labels.filter(binds)).every(({ budget }) => budget.policy === "warn"),
  )
})

/** Where the settled money of the last `days` UTC days went. */
export const overview = Effect.fnUntraced(function* (days: number) {
  const { sinceDay, byDay, byKind } = yield* totalsOver(days)
  return {
    sinceDay,
    byDay,
    total: sumMeasures(byKind),
    estimatedMicros: sumMeasures(byKind.filter(({ estimated }) => estimated)).spentMicros,
    byKey: sumBy(byKind, ({ keyId }) => keyId),
    byMerchant: sumBy(byKind, ({ merchant }) => merchant ?? ""),
    byModel: sumBy(byKind, ({ model }) => model),
    modelCallsUnlimited: yield* modelCallsUnlimited,
  }
})
