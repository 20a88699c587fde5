import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { PublicSuffixes } from "../../../ports/public-suffixes.ts"

/** The Public Suffix List, with its private section. It is large, so it is loaded when a policy is first saved. */
export const publicSuffixList = Layer.succeed(PublicSuffixes, {
  among: (names) =>
    Effect.map(
      Effect.promise(() => import("tldts")),
      ({ parse }) =>
        names.filter((name) => {
          const { publicSuffix, isIcann, isPrivate } = parse(`x.${name}`, { allowPrivateDomains: true })
          return publicSuffix === name && (isIcann || isPrivate)
        }),
    ),
})
