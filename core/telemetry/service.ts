import * as Effect from "effect/Effect"
import { Ledger } from "../../ports/ledger.ts"
import { Notifier, Outbox } from "../../ports/notifier.ts"
import { Quotas } from "../../ports/quotas.ts"
import { Records } from "../../ports/records.ts"
import { layerOf, type Methods } from "../ledger/service.ts"
import { readLevels } from "./levels.ts"
import { isReady } from "./ready.ts"

/** Untraced, since machines ask for both all day. */
const useCases = { isReady, levels: readLevels }

/** What a server tells whoever runs it. */
export class Telemetry extends Effect.Tag("spendgate/Telemetry")<Telemetry, Methods<typeof useCases>>() {
  static readonly layer = layerOf(Telemetry, useCases, [Ledger, Records, Quotas, Outbox, Notifier])
}
