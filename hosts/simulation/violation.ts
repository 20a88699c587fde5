export const LEDGER_RULES = {
  limits: "Nothing is approved past a limit, and nothing that fits is refused as over budget",
  allowance: "No key spends more than its allowance in a day with no human",
  rules: "Nothing is approved against a rule, and nothing is blocked by a rule that it does not meet",
  tools: "A tool call is held at the policy's price, or if that is unknown, at the amount that a human gave",
  observing: "Only what is observed passes when the gate would stop it, and each such spend says so",
  counters: "Every counter and total equals the sum of its spends",
  lifecycle: "A spend is held, then settled or released once, and is stored as the journal says",
  idempotency: "One idempotency key gets one hold",
  approvals: "A decision is final, and an approval serves one spend, in time",
  durability: "Whatever an agent was told is in the ledger",
  silence: "A hold that is silent for a day is counted as spent",
  time: "Ledger time never runs backwards",
} as const

export type LedgerRule = keyof typeof LEDGER_RULES

/** Its message names agents and never ids, which differ from run to run. */
export class Violation extends Error {
  readonly rule: LedgerRule

  constructor(rule: LedgerRule, message: string) {
    super(message)
    this.rule = rule
  }
}
