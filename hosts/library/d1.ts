import * as Layer from "effect/Layer"
import { type D1Binding, d1Driver } from "../../adapters/outbound/storage/sql/d1.ts"
import { makeSqlStorage } from "../../adapters/outbound/storage/sql/storage.ts"
import { type GateOptions, gateDefaults } from "../memory/layer.ts"

/** The gate on a D1 database, to which wrangler has applied this package's migrations. Waits end after 300 s. */
export const layerD1 = (database: D1Binding, options?: GateOptions) =>
  Layer.merge(
    Layer.syncContext(() => makeSqlStorage(d1Driver(database))),
    gateDefaults({ maxWaitSeconds: 300, ...options }),
  )
