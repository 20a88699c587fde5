import type { Begun, Cells, Contents, Rows, Step } from "../../ports/archive.ts"

/** A store, near or far. */
export interface Destination {
  readonly begin: (contents: Contents) => Promise<Begun>
  readonly load: (step: Step, rows: Rows) => Promise<unknown>
  readonly finish: (step: Step, last: ReadonlyArray<Rows>) => Promise<unknown>
}

/** Little enough for a Worker's time, and for no store to be locked for long. A larger row goes alone. */
const STEP_LENGTH = 250_000

export const lengthOf = (row: Cells): number =>
  row.reduce<number>((sum, cell) => sum + (typeof cell === "string" ? cell.length + 3 : 8), 0)

/** In order, and at least one row each. */
export function* runsOf(rows: ReadonlyArray<Cells>, maxLength: number): Generator<ReadonlyArray<Cells>> {
  let [run, length] = [[] as Array<Cells>, 0]
  for (const row of rows) {
    if (run.length > 0 && length + lengthOf(row) > maxLength) {
      yield run
      ;[run, length] = [[], 0]
    }
    run.push(row)
    length += lengthOf(row)
  }
  if (run.length > 0) yield run
}

/** `archived` must throw, and not end, if it turns out to be cut or damaged: the store then stays closed. */
export const importStore = async (store: Destination, contents: Contents, archived: AsyncIterable<Rows>) => {
  const { token, last } = await store.begin(contents)
  const held: Array<Rows> = []
  let step = 0
  for await (const { table, rows } of archived) {
    if (last.includes(table)) held.push({ table, rows })
    else for (const run of runsOf(rows, STEP_LENGTH)) await store.load({ token, step: ++step }, { table, rows: run })
  }
  await store.finish({ token, step: step + 1 }, held)
}
