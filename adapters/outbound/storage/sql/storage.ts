import * as Context from "effect/Context"
import { Archive } from "../../../../ports/archive.ts"
import { Catalogues } from "../../../../ports/catalogues.ts"
import { KeyUses } from "../../../../ports/key-uses.ts"
import { Ledger } from "../../../../ports/ledger.ts"
import { Outbox } from "../../../../ports/notifier.ts"
import { Payments } from "../../../../ports/payments.ts"
import { Quotas, Waitlist } from "../../../../ports/quotas.ts"
import { Records } from "../../../../ports/records.ts"
import { Retention } from "../../../../ports/retention.ts"
import type { Storage } from "../../../../ports/storage.ts"
import { Tallies } from "../../../../ports/tallies.ts"
import { archiveLoading } from "./archive/loading.ts"
import { archiveReading } from "./archive/reading.ts"
import { sqlCatalogues } from "./catalogues.ts"
import type { Driver } from "./driver.ts"
import { sqlKeyUses } from "./key-uses.ts"
import { sqlLedger } from "./ledger.ts"
import { sqlOutbox } from "./outbox.ts"
import { sqlPayments } from "./payments.ts"
import { sqlQuotas, sqlWaitlist } from "./quotas.ts"
import { sqlRecords } from "./records.ts"
import { sqlRetention } from "./retention.ts"
import { sqlTallies } from "./tallies.ts"

export const makeSqlStorage = (driver: Driver): Context.Context<Storage> =>
  Context.make(Ledger, sqlLedger(driver)).pipe(
    Context.add(Records, sqlRecords(driver)),
    Context.add(Tallies, sqlTallies(driver)),
    Context.add(Retention, sqlRetention(driver)),
    Context.add(Archive, { ...archiveReading(driver), ...archiveLoading(driver) }),
    Context.add(Outbox, sqlOutbox(driver)),
    Context.add(Payments, sqlPayments(driver)),
    Context.add(Quotas, sqlQuotas(driver)),
    Context.add(Waitlist, sqlWaitlist(driver)),
    Context.add(Catalogues, sqlCatalogues(driver)),
    Context.add(KeyUses, sqlKeyUses(driver)),
  )
