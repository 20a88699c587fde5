import * as Effect from "effect/Effect"
import { Chain, type Fate } from "../../../ports/chain.ts"

const UNKNOWN: Fate = { is: "unknown" }

/** With no way to read the chain, nothing can be proved. */
export const noChain = Chain.of({ fateOf: () => Effect.succeed(UNKNOWN) })

/** Reads a JSON-RPC node. viem is loaded at the first read, which most processes never make. */
export const chainAt = (rpcUrl: string, network: string) =>
  Chain.of({
    fateOf: (authorization) =>
      Effect.gen(function* () {
        const { fateOfAuthorization } = yield* Effect.promise(() => import("../../wire/evm/eip3009.ts"))
        const { describeFailure } = yield* Effect.promise(() => import("../../wire/evm/node.ts"))
        return yield* Effect.tryPromise({
          try: (signal) => fateOfAuthorization({ rpcUrl, network, signal }, authorization),
          catch: describeFailure,
        })
      }).pipe(
        Effect.timeoutFail({ duration: "15 seconds", onTimeout: () => "the node is too slow" }),
        Effect.catchAll((problem) => Effect.as(Effect.logWarning(`RPC_URL could not be read: ${problem}`), UNKNOWN)),
      ),
  })
