import { createInterface } from "node:readline"
import { Readable } from "node:stream"
import { pipeline } from "node:stream/promises"
import type { ReadableStream as NodeReadableStream } from "node:stream/web"
import { CommandFailure, EXIT, mistyped } from "./failure.ts"
import { flag } from "./options.ts"
import { printable } from "./printable.ts"

export const csv = flag("csv", "Print every row as CSV.")

/** A file has every row, in one form. */
export const refuseWithCsv = (options: Readonly<Record<string, unknown>>): void => {
  const clash = Object.keys(options).find((name) => options[name])
  if (clash !== undefined) throw mistyped(`--${clash} cannot be given with --csv.`)
}

/** Byte for byte, unless a terminal would obey what an agent wrote. */
export const printCsv = async (file: ReadableStream<Uint8Array>): Promise<void> => {
  const input = Readable.fromWeb(file as NodeReadableStream)
  try {
    if (!process.stdout.isTTY) await pipeline(input, process.stdout, { end: false })
    else for await (const line of createInterface({ input, crlfDelay: Infinity })) console.log(printable(line))
  } catch (error) {
    // A reader such as `head` may leave before the end.
    if ((error as NodeJS.ErrnoException).code === "EPIPE") return
    throw new CommandFailure(EXIT.unavailable, "The export broke off, so what was printed is incomplete. Run it again.")
  }
}
