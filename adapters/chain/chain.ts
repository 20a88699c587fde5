import * as Effect from "effect/Effect"
import { Chain } from "../../ports/chain.ts"

/** With no way to read the chain, nothing can be proved. */
export const noChain = Chain.of({ fateOf: () => Effect.succeed({ is: "unknown" }) })

export const chainAt = (_rpcUrl: string, _network: string) => noChain
