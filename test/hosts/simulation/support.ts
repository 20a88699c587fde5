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
