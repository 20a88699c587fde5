import { EXPOSURE_ASSUMES, type Exposure } from "../../core/policy/exposure.ts"
import { type Micros, toUsd } from "../../ports/model/money.ts"
import type { ExposureReply } from "./owner-api.ts"

const usdOrNull = (micros: Micros | null) => (micros === null ? null : toUsd(micros))

export const presentExposure = ({
  hours,
  ceilingMicros,
  unboundedBecause,
  keys,
}: Exposure): typeof ExposureReply.Type => ({
  hours,
  ceiling: usdOrNull(ceilingMicros),
  unbounded_because: unboundedBecause,
  keys: keys.map((each) => ({
    key_id: each.key.id,
    label: each.key.label,
    ceiling: usdOrNull(each.ceilingMicros),
    unbounded_because: each.unboundedBecause,
  })),
  assumes: EXPOSURE_ASSUMES,
})
