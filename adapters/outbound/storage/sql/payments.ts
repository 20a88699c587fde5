import * as Effect from "effect/Effect"
import { type PaymentRecord, Payments } from "../../../../ports/payments.ts"
import { type Driver, readRows, type Sql, sql, write } from "./driver.ts"
import { selectUse, storeAndCount, useOf } from "./quotas.ts"

const openAt = ({ nonce, scope }: PaymentRecord, attempts: number): Sql =>
  sql`nonce = ${nonce} AND scope = ${scope} AND attempts = ${attempts} AND receipt IS NULL`

const insert = (record: PaymentRecord): Sql =>
  sql`INSERT INTO payments VALUES (${record.nonce}, ${record.scope}, ${record.binding}, ${record.attempts}, ${record.busyUntilMs},
    ${record.payer}, ${record.receipt && JSON.stringify(record.receipt)}, ${record.result}, ${record.createdAtMs})`

export const sqlPayments = (driver: Driver) =>
  Payments.of({
    withNonce: (nonce) =>
      readRows<Omit<PaymentRecord, "receipt"> & { receipt: string | null }>(
        driver,
        sql`SELECT nonce, scope, binding, attempts, busy_until_ms AS "busyUntilMs", payer, receipt, result, created_at_ms AS "createdAtMs"
          FROM payments WHERE nonce = ${nonce}`,
      ).pipe(Effect.map((rows) => rows.map((row) => ({ ...row, receipt: JSON.parse(row.receipt ?? "null") })))),
    claim: (record) =>
      write(
        driver,
        record.attempts === 1
          ? sql`${insert(record)} ON CONFLICT DO NOTHING RETURNING attempts`
          : sql`UPDATE payments SET attempts = ${record.attempts}, busy_until_ms = ${record.busyUntilMs}
              WHERE ${openAt(record, record.attempts - 1)} RETURNING attempts`,
      ).pipe(Effect.map(([claimed]) => claimed !== undefined)),
    // The money has moved by now, so this write is worth repeating.
    confirm: (record, receipt, quota) =>
      write(
        driver,
        ...storeAndCount(
          sql`${insert({ ...record, receipt })}
            ON CONFLICT (nonce, scope) DO UPDATE SET receipt = excluded.receipt WHERE payments.receipt IS NULL`,
          quota,
          "paid",
        ),
        selectUse(quota),
      ).pipe(
        Effect.retry({ times: 2 }),
        Effect.map(([, , use]) => useOf(use)),
      ),
    suspend: (record) =>
      Effect.asVoid(write(driver, sql`UPDATE payments SET busy_until_ms = 0 WHERE ${openAt(record, record.attempts)}`)),
    abandon: (record) =>
      Effect.asVoid(write(driver, sql`DELETE FROM payments WHERE ${openAt(record, record.attempts)}`)),
    expireResults: (beforeMs) =>
      Effect.asVoid(
        write(driver, sql`UPDATE payments SET result = NULL WHERE result IS NOT NULL AND created_at_ms < ${beforeMs}`),
      ),
  })
