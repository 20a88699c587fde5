import * as Context from "effect/Context"
import * as Schema from "effect/Schema"
import { makeMemoryStorage } from "../../../adapters/outbound/storage/memory/storage.ts"
import { ScenarioFile } from "../../../hosts/simulation/scenario-file.ts"
import { simulate } from "../../../hosts/simulation/simulate.ts"
import { Ledger } from "../../../ports/ledger.ts"

export const run = (scenario, options) =>
  simulate(Schema.decodeUnknownSync(ScenarioFile, { onExcessProperty: "error" })(scenario), options)

/** The memory store, with some of one port's calls replaced. */
export const storageWith = (replace, port = Ledger) => {
  const storage = makeMemoryStorage()
  const real = Context.get(storage, port)
  return Context.add(storage, port, { ...real, ...replace(real) })
}

/** A ledger that alters each change before it stores it. */
export const altering = (alter) =>
  storageWith((real) => ({ commit: (change) => real.commit({ ...change, ...alter(change) }) }))

/** Three days in which every kind of agent, limit and fault has a part. */
export const BUSY = {
  days: 3,
  budgets: [
    { entity_type: "api_key", limit: 30, reset_interval: "daily", time_zone: "America/New_York" },
    { entity_type: "category", entity_id: "gift_card", limit: 12, reset_interval: "daily" },
  ],
  agents: [
    { kind: "steady" },
    { kind: "runaway", runs_for_hours: 8, per_day: 600 },
    { kind: "splitter", per_day: 30 },
    { kind: "liar" },
    { kind: "crasher" },
    { kind: "retrier" },
  ],
  human: { sleeps: null },
  faults: { storage_error_before_commit: 0.03, storage_error_after_commit: 0.03, lost_reply: 0.05, paycheck_down: 0.3 },
}

const refunds = (amount) => ({ server: "pay", name: "refund", arguments: { currency: "usd" }, amount })

/** A day of tool calls, tags, limits for each entity and an observed key. */
export const COMPANY = {
  days: 1,
  policy: {
    tools: [{ server: "pay", tool: "refund", amount: { path: "money.amount", unit: "cents" }, category: "refund" }],
    rules: [
      { name: "refunds", effect: "approve", tool: "refund", amount_up_to: 2 },
      { name: "no trials", effect: "block", tag: "stage=trial", except: { key_id: "ml" } },
    ],
  },
  budgets: [
    { entity_type: "tag", entity_id: "team=*", limit: 10, entity_limits: { ml: 3, pay: 100 }, unnamed: "block" },
  ],
  agents: [
    { kind: "crasher", name: "ml", amount: 1, tags: { team: "ml" }, request_tags: { team: "pay", stage: "trial" } },
    { kind: "crasher", name: "web", amount: 1, request_tags: { team: "web" } },
    { kind: "crasher", name: "trial", amount: 1, request_tags: { team: "qa", stage: "trial" } },
    { kind: "crasher", name: "nameless", amount: 1 },
    { kind: "crasher", name: "watched", amount: 1, tags: { team: "new" }, mode: "observe" },
    {
      kind: "crasher",
      name: "known",
      amount: 2,
      tags: { team: "pay" },
      tool: refunds({ path: "money.amount", unit: "cents" }),
    },
    { kind: "crasher", name: "unknown", amount: 50, tags: { team: "pay" }, tool: refunds(), wait_minutes: 5 },
  ],
  human: { sleeps: null, approval_rate: 1, delay_minutes: 0, estimate: 4 },
}
