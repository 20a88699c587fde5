import type { Penalties } from "../../../ports/model/score.ts"

/** What moved a score, in brackets; nothing if nothing did. */
export const penaltiesText = ({ hints_up, hints_down, ...others }: Penalties): string => {
  const moves = Object.entries({ ...others, "risk hints": hints_up, "lowering hints": -Math.abs(hints_down) })
    .filter(([, points]) => points !== 0)
    .map(([name, points]) => `${name} ${points > 0 ? "-" : "+"}${Math.abs(points)}`)
  return moves.length === 0 ? "" : ` (${moves.join(", ")})`
}
