import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** Names under which anyone can get a domain, such as `com`, `co.uk` and `vercel.app`. */
export class PublicSuffixes extends Context.Reference<PublicSuffixes>()("spendgate/PublicSuffixes", {
  // With no list, any single word may be a top-level domain.
  defaultValue: () => ({
    among: (names: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<string>> =>
      Effect.succeed(names.filter((name) => /^[a-z]+$/.test(name))),
  }),
}) {}
