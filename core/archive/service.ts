import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Archive, type Cells, type Contents, type Rows, type Step } from "../../ports/archive.ts"
import { newId } from "../../ports/model/id.ts"
import type { Caller } from "../../ports/model/key.ts"
import { can } from "../access/authority.ts"
import { layerOf, type Methods, traced } from "../ledger/service.ts"

const archiveFor = (owner: Caller) => Effect.zipRight(can(owner, "configure"), Archive)

/** The freeze is journalled like any other, so that a backtest meets it too. */
const finish = Effect.fnUntraced(function* (owner: Caller, step: Step, last: ReadonlyArray<Rows>) {
  const archive = yield* archiveFor(owner)
  const atMs = Math.max(yield* Clock.currentTimeMillis, (yield* archive.occupancy).clockMs)
  yield* archive.finish(step, last, {
    id: newId("entry", atMs),
    atMs,
    actor: { id: owner.id, label: owner.label },
    event: { type: "freeze.set", frozen: true },
    notices: [{ type: "freeze.set", frozen: true, key: null }],
  })
})

const useCases = traced("Archives", {
  outline: (owner: Caller) => Effect.flatMap(archiveFor(owner), (archive) => archive.outline),
  page: (owner: Caller, table: string, after: Cells | null) =>
    Effect.flatMap(archiveFor(owner), (archive) => archive.page(table, after)),
  changes: (owner: Caller, afterSequence: number) =>
    Effect.flatMap(archiveFor(owner), (archive) => archive.changes(afterSequence)),
  /** Whether whoever holds the store may import with no key, there being none to ask for. */
  isUnowned: () =>
    Effect.map(
      Effect.flatMap(Archive, (archive) => archive.occupancy),
      ({ hasKeys, abandoned }) => !hasKeys || abandoned,
    ),
  begin: (owner: Caller, contents: Contents) =>
    Effect.flatMap(archiveFor(owner), (archive) => archive.begin(owner.id, contents)),
  load: (owner: Caller, step: Step, rows: Rows) =>
    Effect.flatMap(archiveFor(owner), (archive) => archive.load(step, rows)),
  finish,
})

/** The steps of an export and of an import, each small enough for one request to any host. */
export class Archives extends Effect.Tag("spendgate/Archives")<Archives, Methods<typeof useCases>>() {
  static readonly layer = layerOf(Archives, useCases, [Archive])
}
