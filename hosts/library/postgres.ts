import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { openPostgres } from "../../adapters/outbound/storage/postgres/postgres.ts"
import { makeSqlStorage } from "../../adapters/outbound/storage/sql/storage.ts"
import { StorageUnavailable } from "../../ports/model/errors.ts"
import { type GateOptions, gateDefaults } from "../memory/layer.ts"

/**
 * The gate on Postgres, which is set up or migrated as needed, and may be shared with SpendGate servers.
 * Under this layer, Effect's `Clock` tells the database's time.
 */
export const layerPostgres = (url: string, options?: GateOptions) => {
  const driver = Effect.acquireRelease(
    Effect.tryPromise({ try: () => openPostgres(url), catch: (cause) => new StorageUnavailable({ cause }) }),
    (open) => Effect.promise(open.close),
  )
  const storage = Layer.unwrapScoped(
    Effect.map(driver, (open) => Layer.merge(Layer.succeedContext(makeSqlStorage(open)), Layer.setClock(open.clock))),
  )
  return Layer.merge(storage, gateDefaults(options))
}
