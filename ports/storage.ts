import type { Archive } from "./archive.ts"
import type { Catalogues } from "./catalogues.ts"
import type { KeyUses } from "./key-uses.ts"
import type { Ledger } from "./ledger.ts"
import type { Outbox } from "./notifier.ts"
import type { Payments } from "./payments.ts"
import type { Quotas, Waitlist } from "./quotas.ts"
import type { Records } from "./records.ts"
import type { Retention } from "./retention.ts"
import type { Tallies } from "./tallies.ts"

/** The ports that one store provides together. */
export type Storage =
  Ledger | Records | Outbox | Payments | Quotas | Waitlist | KeyUses | Tallies | Retention | Catalogues | Archive
