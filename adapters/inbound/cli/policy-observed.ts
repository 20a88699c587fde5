import { optional, whole } from "./options.ts"
import { counted, show, table, usd, utc } from "./output.ts"
import { ownerCommand } from "./owner.ts"

export const observedCommand = ownerCommand(
  "policy observed",
  {
    about: "Show what observe mode let through that would have been blocked or asked about, by rule and budget.",
    examples: ["", "--days 30 --json"],
    takes: { days: optional(whole("days", 1, 366, "How far back to look (7).")) },
  },
  async (call, { days, json }) =>
    show(json, await call("GET /v1/admin/observed", { query: { days } }), ({ since, total, causes, complete }) =>
      causes.length === 0
        ? [`Since ${utc(since)}, observe mode has let nothing through that the gate would have stopped.`]
        : [
            `Since ${utc(since)}, the gate would have blocked ${counted(total.blocked, "spend")} and asked about ${total.asked.toLocaleString("en-US")}, for ${usd(total.amount)} in all.`,
            "",
            ...table(causes, {
              CAUSE: (cause) => cause.kind,
              NAME: (cause) => cause.label ?? cause.name,
              BLOCKED: (cause) => cause.blocked.toLocaleString("en-US"),
              ASKED: (cause) => cause.asked.toLocaleString("en-US"),
              AMOUNT: (cause) => cause.amount,
            }),
            ...(complete
              ? []
              : ["", "Only the latest of these spends are counted. Give fewer --days for exact figures."]),
          ],
    ),
)
