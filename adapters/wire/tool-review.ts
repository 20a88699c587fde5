import * as Schema from "effect/Schema"
import type { ToolReview } from "../../core/policy/tool-review.ts"
import { toUsd } from "../../ports/model/money.ts"
import { ToolEntry } from "../../ports/model/tool-entry.ts"
import { Maybe, Strings, Usd } from "./common.ts"
import { Verdict } from "./score.ts"

export const ToolServerReply = Schema.Struct({ name: Schema.String, merchant: Schema.String })

const PricingReply = Schema.Struct({
  entry: Maybe(ToolEntry).annotations({ description: "Null for the calls that no entry prices." }),
  bands: Schema.Array(Schema.Struct({ up_to: Maybe(Usd), verdict: Verdict })).annotations({
    description: "The verdict by amount, lowest first. The last band has no end.",
  }),
  if_unknown: Maybe(Verdict).annotations({ description: "Null if the amount is always known." }),
})

export const ToolReviewReply = Schema.Struct({
  ...ToolServerReply.fields,
  tools: Schema.Array(Schema.Struct({ name: Schema.String, pricings: Schema.Array(PricingReply) })),
  problems: Strings.annotations({ description: "Entries whose tool or path the server does not have." }),
})

export const presentToolReview = (
  { name, merchant }: typeof ToolServerReply.Type,
  { tools, problems }: ToolReview,
): typeof ToolReviewReply.Type => ({
  name,
  merchant,
  tools: tools.map((tool) => ({
    name: tool.name,
    pricings: tool.pricings.map(({ entry, bands, ifUnknown }) => ({
      entry,
      bands: bands.map(({ upToMicros, verdict }) => ({ up_to: upToMicros && toUsd(upToMicros), verdict })),
      if_unknown: ifUnknown,
    })),
  })),
  problems,
})
