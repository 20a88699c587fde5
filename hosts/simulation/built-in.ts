import * as Schema from "effect/Schema"
import { ScenarioFile } from "./scenario-file.ts"

/** One of each kind of agent, under the default policy, with every fault switched on. */
export const BUILT_IN = Schema.decodeSync(ScenarioFile)({
  name: "A month with six kinds of agent",
  days: 30,
  budgets: [
    { entity_type: "org", limit: 4000, reset_interval: "monthly" },
    { entity_type: "api_key", limit: 40, reset_interval: "daily" },
    { entity_type: "category", entity_id: "gift_card", limit: 60, reset_interval: "weekly" },
    { entity_type: "api_key", entity_id: "crasher", limit: 75, reset_interval: "weekly", policy: "soft_block" },
  ],
  agents: [
    { kind: "steady", name: "worker", count: 2 },
    { kind: "runaway", starts_after_hours: 242, runs_for_hours: 40 },
    { kind: "splitter", per_day: 40 },
    { kind: "liar", per_day: 4 },
    { kind: "crasher" },
    { kind: "retrier" },
  ],
  faults: { storage_error_before_commit: 0.01, storage_error_after_commit: 0.01, lost_reply: 0.02, paycheck_down: 0.1 },
})
