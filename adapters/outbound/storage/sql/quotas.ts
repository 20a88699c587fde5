import * as Effect from "effect/Effect"
import { pageOf } from "../../../../ports/model/page.ts"
import { type QuotaKey, Quotas, type QuotaUse, type Signup, Waitlist } from "../../../../ports/quotas.ts"
import { noted } from "./dialect.ts"
import { attempt, type Driver, type Row, type Sql, scanRows, sql, write } from "./driver.ts"

export const useOf = (row: Row | undefined): QuotaUse => ({
  used: Number(row?.used ?? 0),
  paid: Number(row?.paid ?? 0),
})

export const selectUse = ({ day, subject }: QuotaKey): Sql =>
  sql`SELECT used, paid FROM quotas WHERE day = ${day} AND subject = ${subject}`

const below = ({ day, subject }: QuotaKey, limit: number): Sql =>
  sql`coalesce((SELECT used FROM quotas WHERE day = ${day} AND subject = ${subject}), 0) < ${limit}`

/** Two statements: the insert, and one that counts it if it stored a row. */
export const storeAndCount = (insert: Sql, { day, subject }: QuotaKey, kind: keyof QuotaUse): ReadonlyArray<Sql> => [
  noted(insert),
  sql`INSERT INTO quotas SELECT ${day}, ${subject}, ${Number(kind === "used")}, ${Number(kind === "paid")} WHERE changes() = 1
    ON CONFLICT (day, subject) DO UPDATE SET used = quotas.used + excluded.used, paid = quotas.paid + excluded.paid
    RETURNING used, paid`,
]

export const sqlQuotas = (driver: Driver) =>
  Quotas.of({
    read: (key) => attempt(() => driver.readOne(selectUse(key)).then(useOf)),
    take: ({ day, subject }, limit) =>
      write(
        driver,
        sql`INSERT INTO quotas SELECT ${day}, ${subject}, 1, 0 WHERE ${limit} > 0
          ON CONFLICT (day, subject) DO UPDATE SET used = quotas.used + 1 WHERE quotas.used < ${limit} RETURNING used, paid`,
      ).pipe(Effect.map(([row]) => (row === undefined ? null : useOf(row)))),
    mint: (minter, limit, key, secretHash) =>
      write(
        driver,
        ...storeAndCount(
          sql`INSERT INTO keys SELECT ${key.id}, ${secretHash}, ${key.role}, ${JSON.stringify(key)} WHERE ${below(minter, limit)}`,
          minter,
          "used",
        ),
      ).pipe(Effect.map(([, counted]) => counted !== undefined)),
    updateFreeKey: (key) =>
      Effect.asVoid(
        write(driver, sql`UPDATE keys SET doc = ${JSON.stringify(key)} WHERE id = ${key.id} AND role = 'free'`),
      ),
    dropBefore: (day) => Effect.asVoid(write(driver, sql`DELETE FROM quotas WHERE day < ${day}`)),
  })

export const sqlWaitlist = (driver: Driver) =>
  Waitlist.of({
    join: (sender, limit, { email, source, atMs }) =>
      write(
        driver,
        sql`SELECT ${below(sender, limit)} AS open`,
        ...storeAndCount(
          sql`INSERT INTO waitlist SELECT ${email}, ${source}, ${sender.subject}, ${atMs} WHERE ${below(sender, limit)} ON CONFLICT DO NOTHING`,
          sender,
          "used",
        ),
      ).pipe(
        Effect.map(([cap, , counted]) => (cap?.open !== 1 ? "capped" : counted === undefined ? "known" : "added")),
      ),
    count: attempt(async () => Number((await driver.readOne(sql`SELECT count(*) AS signups FROM waitlist`))?.signups)),
    list: ({ limit, cursor = "" }) =>
      scanRows<Signup>(
        driver,
        sql`SELECT email, source, created_at_ms AS "atMs" FROM waitlist WHERE email > ${cursor} ORDER BY email LIMIT ${limit + 1}`,
      ).pipe(Effect.map((signups) => pageOf(signups, limit, ({ email }) => email))),
    remove: (email) =>
      Effect.map(
        write(driver, sql`DELETE FROM waitlist WHERE email = ${email} RETURNING email`),
        ([row]) => row !== undefined,
      ),
  })
