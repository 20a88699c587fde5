import stringWidth from "string-width"
import { printable } from "../../adapters/inbound/cli/printable.ts"
import type { Results } from "./simulate.ts"
import { faultsOf, humanOf, scopeOf, type Table, tablesOf, verdictOf } from "./summary.ts"

const linesOf = ({ title, textColumns, head, rows, foot }: Table): ReadonlyArray<string> => {
  const grid = [head, ...rows, ...(foot ? [foot] : [])].map((cells) => cells.map(printable))
  const widths = head.map((_, column) => Math.max(...grid.map((cells) => stringWidth(cells[column] ?? ""))))
  const pad = (cell: string, column: number) => {
    const space = " ".repeat((widths[column] ?? 0) - stringWidth(cell))
    return column < textColumns ? cell + space : space + cell
  }
  return [title, ...grid.map((cells) => `  ${cells.map(pad).join("  ")}`), ""]
}

export const resultsAsText = (results: Results): string =>
  [
    `${results.name}: ${scopeOf(results)}`,
    "",
    ...tablesOf(results).flatMap(linesOf),
    humanOf(results),
    faultsOf(results),
    ...(results.violation === null ? [verdictOf(results)] : []),
  ]
    .map(printable)
    .join("\n")

/** JSON leaves some control characters as they are. Escaping them keeps the value, and keeps them off the terminal. */
export const resultsAsJson = (results: Results): string =>
  JSON.stringify(results, null, 2).replace(/[^\n -~]/g, (char) =>
    printable(char) === char ? char : `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  )
