import { counted } from "./output.ts"
import { printable } from "./printable.ts"

/** Counts rows on standard error: in place at a terminal, and otherwise in a line now and then, as suits a log. */
export const withProgress = async <A>(
  verb: string,
  total: number | null,
  work: (add: (table: string, rows: number) => void) => Promise<A>,
): Promise<A> => {
  const { isTTY } = process.stderr
  let [done, shownAtMs] = [0, Number.NEGATIVE_INFINITY]
  const add = (table: string, rows: number) => {
    done += rows
    if (performance.now() - shownAtMs < (isTTY ? 100 : 5000)) return
    shownAtMs = performance.now()
    const share = total ? ` (${Math.floor((100 * done) / total)}%)` : ""
    const line = printable(`${verb} ${table}: ${counted(done, "row")} so far${share}`)
    process.stderr.write(isTTY ? `\r\x1b[K${line}` : `${line}\n`)
  }
  return work(add).finally(() => isTTY && process.stderr.write("\r\x1b[K"))
}
