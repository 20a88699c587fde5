import * as Hash from "effect/Hash"
import { PCGRandom } from "effect/Utils"
import type { Spread } from "./scenario.ts"

/** Each purpose has a stream of its own, so another policy or one more agent leaves the others' purchases as they were. */
export const makeDice = (seed: number, purpose: string) => {
  const stream = new PCGRandom(seed, Hash.string(purpose))
  return {
    /** From 0 up to, but not including, 1. */
    share: () => stream.number(),
    chance: (share = 0) => share > 0 && stream.number() < share,
    within: (spread: Spread) =>
      typeof spread === "number" ? spread : spread.min + stream.number() * (spread.max - spread.min),
  }
}

export type Dice = ReturnType<typeof makeDice>
