import * as Either from "effect/Either"
import { quoted } from "./failure.ts"

const PLAIN = /^(\d+\.?\d*|\.\d+)$/
const GROUPED = /^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/

/** Dollars as people type them, to a decimal string: no float comes between the keyboard and the ledger. */
export const readAmount = (typed: string): Either.Either<string, string> => {
  const digits = typed.trim().replace(/^\$\s*|\s*usd$/gi, "")
  if (PLAIN.test(digits) || GROUPED.test(digits)) return Either.right(digits.replaceAll(",", "").replace(/\.$/, ""))
  if (digits === "") return Either.left("is empty. A shell swallows $5: write 5, or '$5' in single quotes.")
  if (/^-\$?[\d.]/.test(digits)) return Either.left(`${quoted(typed)} is negative.`)
  if (/^[\d.]*,[\d.,]*$/.test(digits))
    return Either.left(
      `${quoted(typed)} is ambiguous: a comma may only group thousands. Write cents after a point, as in 1.50 or 1,500.00.`,
    )
  return Either.left(`${quoted(typed)} is not an amount of US dollars, such as 5, '$5' or 1,000.50.`)
}
