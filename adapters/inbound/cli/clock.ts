import type { Family } from "./command.ts"
import { show } from "./output.ts"
import { ownerCommand } from "./owner.ts"

export const resetClock: Family = [
  ownerCommand(
    "reset-clock",
    {
      about: "Take the ledger's clock back to the server's, after a write under a wrong one. It frees no money.",
      examples: [""],
      takes: {},
    },
    async (call, { json }) =>
      show(json, await call("POST /v1/admin/clock/reset"), ({ was_ahead, ledger_time, server_time }) => [
        was_ahead
          ? `Took the ledger's clock back from ${ledger_time} to ${server_time}, and recounted the budgets.`
          : `The ledger's clock is not ahead of the server's, which reads ${server_time}. It was left as it is.`,
      ]),
  ),
]
