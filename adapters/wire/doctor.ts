import * as Schema from "effect/Schema"
import { AREAS, LEVELS } from "../../core/doctor/finding.ts"
import { Maybe, Time, Usd } from "./common.ts"

export const DoctorReply = Schema.Struct({
  server_time: Time,
  findings: Schema.Array(
    Schema.Struct({
      area: Schema.Literal(...AREAS),
      level: Schema.Literal(...LEVELS),
      says: Schema.String,
      mend: Maybe(Schema.String),
    }),
  ),
})

const Amounts = Schema.Struct({ spent: Usd, held: Usd })

export const MiscountedReply = Schema.Struct({
  data: Schema.Array(Schema.Struct({ entity_id: Schema.String, counter: Amounts, spends: Amounts })),
})
