import * as Effect from "effect/Effect"
import { KeyUses } from "../../../../ports/key-uses.ts"
import { type Driver, readRows, sql, write } from "./driver.ts"

export const sqlKeyUses = (driver: Driver) =>
  KeyUses.of({
    note: (keyId, atMs) =>
      Effect.asVoid(
        write(
          driver,
          sql`INSERT INTO key_uses VALUES (${keyId}, ${atMs}) ON CONFLICT (key_id) DO UPDATE SET at_ms = excluded.at_ms`,
        ),
      ),
    latest: Effect.map(
      readRows<{ key_id: string; at_ms: number }>(driver, sql`SELECT key_id, at_ms FROM key_uses`),
      (rows) => new Map(rows.map(({ key_id, at_ms }) => [key_id, at_ms])),
    ),
  })
