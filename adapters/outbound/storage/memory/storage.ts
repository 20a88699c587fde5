import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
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
import { noArchive } from "./archive.ts"
import { memoryCatalogues } from "./catalogues.ts"
import { memoryLedger } from "./ledger.ts"
import { memoryOutbox } from "./outbox.ts"
import { memoryPayments, memoryQuotas, memoryWaitlist } from "./public.ts"
import { memoryRecords } from "./records.ts"
import { memoryRetention } from "./retention.ts"
import { State } from "./state.ts"
import { memoryTallies } from "./tallies.ts"

export const makeMemoryStorage = ({ keepJournal = true } = {}): Context.Context<Storage> => {
  const state = new State(keepJournal)
  const uses = new Map<string, number>()
  return Context.make(Ledger, memoryLedger(state)).pipe(
    Context.add(Records, memoryRecords(state)),
    Context.add(Tallies, memoryTallies(state)),
    Context.add(Retention, memoryRetention(state)),
    Context.add(Archive, noArchive),
    Context.add(Outbox, memoryOutbox(state)),
    Context.add(Payments, memoryPayments(state)),
    Context.add(Quotas, memoryQuotas(state)),
    Context.add(Waitlist, memoryWaitlist(state)),
    Context.add(Catalogues, memoryCatalogues()),
    Context.add(KeyUses, {
      note: (id, atMs) => Effect.sync(() => void uses.set(id, atMs)),
      latest: Effect.succeed(uses),
    }),
  )
}

/** Plain maps, empty each time that the layer is built. */
export const memoryStorage: Layer.Layer<Storage> = Layer.syncContext(() => makeMemoryStorage())
