import * as Schema from "effect/Schema"
import { ScenarioFile } from "../../../hosts/simulation/scenario-file.ts"

const CAST = { steady: 70, runaway: 5, splitter: 5, liar: 5, crasher: 10, retrier: 5 }

/**
 * The benchmark's scenario: 100 agents who each try 100 purchases a day. Scale 1 is 30 days and 300,000 purchases;
 * the scale sets the number of days, so 0.1 is the same agents for 3.
 */
export const largeDocument = (scale: number) => ({
  name: "100 agents",
  days: Math.max(1, Math.round(30 * scale)),
  budgets: [
    { entity_type: "org", limit: 100_000, reset_interval: "monthly" },
    { entity_type: "api_key", limit: 30, reset_interval: "daily" },
    { entity_type: "category", entity_id: "gift_card", limit: 100, reset_interval: "daily" },
  ],
  agents: Object.entries(CAST).map(([kind, count]) => ({
    kind,
    count,
    per_day: 100,
    ...(["steady", "crasher", "retrier"].includes(kind) && { amount: { min: 0.01, max: 0.4 } }),
  })),
  faults: {
    storage_error_before_commit: 0.001,
    storage_error_after_commit: 0.001,
    lost_reply: 0.001,
    paycheck_down: 0.01,
  },
})

export const largeScenario = (scale = 1) => Schema.decodeUnknownSync(ScenarioFile)(largeDocument(scale))
