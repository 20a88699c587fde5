import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import fc from "fast-check"
import { expect, it } from "vitest"
import { SettleBody, SpendBody } from "../../core/gate/request.ts"
import { ScoreBody } from "../../core/scoring/request.ts"
import { flatDecoder } from "../../ports/model/flat-decoder.ts"
import { seeded } from "../support/arbitraries.ts"

const values = fc.constantFrom(1, 0.07, -1, "2", " api ", "USD", "", true, null, [], ["a"], [1], {}, { a: "b" })

it.each(Object.entries({ ScoreBody, SpendBody, SettleBody }))(
  "the quick decoder of %s agrees with Schema's own",
  (_, schema) => {
    const inputs = fc.tuple(
      values,
      fc.dictionary(fc.constantFrom(...Object.keys(schema.fields), "other"), values, { maxKeys: 3 }),
    )
    let accepted = 0
    fc.assert(
      fc.property(inputs, fc.boolean(), ([amount, rest], strict) => {
        const input = amount === null ? rest : { amount, ...rest }
        const expected = Schema.decodeUnknownEither(schema)(input, { onExcessProperty: strict ? "error" : "ignore" })
        accepted += Number(Either.isRight(expected))
        expect(flatDecoder(schema, strict)(input)).toEqual(Either.getOrUndefined(expected))
      }),
      seeded(3000),
    )
    expect(accepted).toBeGreaterThan(100)
  },
)
