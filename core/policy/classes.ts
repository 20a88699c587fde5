import * as Either from "effect/Either"
import { NEVER } from "../../ports/model/budget.ts"
import { InvalidInput, invalid } from "../../ports/model/errors.ts"
import type { Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { MerchantVerdict } from "../../ports/model/score.ts"
import type { GateSource } from "../../ports/model/spend.ts"
import { allowanceBudget } from "../budgets/lines.ts"
import { compilePolicy, covers, type Matcher, matcherOf, matchesTraits, type Traits } from "../gate/conditions.ts"
import { bareSpend } from "../gate/request.ts"
import { type Facts, factsOf } from "../gate/verdict.ts"
import { oncePer } from "../ledger/memo.ts"
import { classifyMerchant, KNOWN_SUFFIXES, type Merchant } from "../scoring/merchant.ts"
import { CATEGORY_BANDS, WEIGHTS } from "../scoring/v1.ts"

/** One spend that stands for all those which the policies under study cannot tell from it, whatever the amount. */
export interface SpendClass {
  readonly source: GateSource
  readonly merchant: string | null
  /** What PayCheck says. Its `block` is left out: that is a veto which no policy can lift. */
  readonly merchantVerdict: MerchantVerdict | null
  readonly category: string | null
  readonly keyId: string
  readonly model: string | null
  readonly currency: string
  readonly hints: ReadonlyArray<string>
}

/** Classes that the same rules match. They differ only in what the score sees. */
export interface Family {
  readonly traits: Traits
  readonly classes: ReadonlyArray<SpendClass>
}

/** Stands for every key, or model, that no rule names. */
export const ANY_OTHER = "(any other)"

const MAX_CLASSES = 2_000_000

/** One currency and set of hints for each total that their penalties can reach. */
const RISKS = [
  ...[0, 1, 2, 3].map((count) => ({ currency: "USD", hints: WEIGHTS.hints_up.slice(0, count) })),
  ...["USDT", "ETH"].map((currency) => ({ currency, hints: WEIGHTS.hints_up.slice(0, 3) })),
]

/** The first of each group that `signature` cannot tell apart. */
const distinct = <A>(values: ReadonlyArray<A>, signature: (value: A) => unknown): ReadonlyArray<A> => {
  const seen = new Map<string, A>()
  for (const value of values) {
    const name = JSON.stringify(signature(value))
    if (!seen.has(name)) seen.set(name, value)
  }
  return [...seen.values()]
}

/** The ways to write a host that score differently: plain, beneath it, insecure, or in a form that is looked up. */
const spellingsOf = (id: string): ReadonlyArray<string> =>
  id.includes(".")
    ? [id, `shop.${id}`, `http://${id}`, `${id}/pay`, `ftp://${id}`, `https://${id}:8443`, `http://shop.${id}`]
    : [id]

const SAMPLE_MERCHANTS = ["example.com", ...KNOWN_SUFFIXES, "cloudapp.azure.com", "some shop"]

export const familiesOf = (policies: ReadonlyArray<Policy>): Iterable<Family> => {
  const compiled = policies.map(compilePolicy)
  const matchers = [
    ...compiled.flatMap(({ rules }) => rules),
    ...policies.flatMap(({ expectations = [] }) => expectations.map(matcherOf)),
  ]
  const namedIn = (values: (matcher: Matcher) => ReadonlySet<string> | null) => [
    ...new Set(matchers.flatMap((each) => [...(values(each) ?? [])])),
  ]
  const namers = (names: (matcher: Matcher) => boolean | undefined) =>
    matchers.flatMap((each, index) => (names(each) ? [index] : []))

  const ids = new Set([
    ...namedIn(({ merchants }) => merchants),
    ...compiled.flatMap(({ knownMerchants }) => [...knownMerchants]),
    ...SAMPLE_MERCHANTS,
  ])
  // A name with no dot may be a top-level domain, which covers hosts as well.
  const hosts = [...ids].flatMap((id) => (/^[a-z]+$/.test(id) ? [id, `example.${id}`] : [id]))
  const spelled = hosts.flatMap(spellingsOf).map((text) => ({ text, merchant: classifyMerchant(text) }))
  const merchants = distinct<{ text: string | null; merchant: Merchant | null }>(
    [...spelled, { text: null, merchant: null }],
    ({ merchant }) => {
      const known = compiled.map(({ knownMerchants }) => covers(knownMerchants, merchant))
      const disputed = new Set(known).size > 1 && merchant?.coveredBy.filter((id) => ids.has(id))
      const named = namers((each) => each.merchants !== null && covers(each.merchants, merchant))
      return (
        merchant && [
          named,
          known,
          disputed,
          merchant.locallyKnown,
          merchant.insecure,
          merchant.tenant,
          merchant.target !== null,
        ]
      )
    },
  )
  const categories = distinct(
    [...CATEGORY_BANDS.keys(), ...namedIn(({ categories }) => categories), null],
    (category) => [CATEGORY_BANDS.get(category ?? ""), namers((each) => each.categories?.has(category ?? ""))],
  )
  const keyIds = distinct([ANY_OTHER, ...namedIn((each) => each.keyIds).filter((id) => id.startsWith("key_"))], (id) =>
    namers((each) => each.keyIds?.has(id)),
  )
  const models = distinct([ANY_OTHER, ...namedIn((each) => each.models)], (model) =>
    namers((each) => each.models?.has(model)),
  )
  const sources = distinct(["api", "x402"] as const, (source) => namers((each) => each.sources?.has(source)))

  if (
    keyIds.length * (merchants.length * categories.length * sources.length * RISKS.length * 3 + models.length * 2) >
    MAX_CLASSES
  ) {
    throw invalid(
      "policy",
      `tells apart more than ${MAX_CLASSES} classes of spend, too many to try; name merchants or keys together in lists`,
    )
  }

  function* families(): Generator<Family> {
    for (const keyId of keyIds) {
      for (const source of sources) {
        for (const { text, merchant } of merchants) {
          const verdicts = merchant?.target ? ([null, "trusted", "suspicious"] as const) : [null]
          for (const category of categories) {
            const shared = { source, category, keyId, model: null }
            const classes = verdicts.flatMap((merchantVerdict) =>
              RISKS.map((risk) => ({ ...shared, ...risk, merchant: text, merchantVerdict })),
            )
            yield { traits: { ...shared, merchant }, classes }
          }
        }
      }
      // The proxy fixes everything else about a model call.
      for (const merchant of ["openai.com", "anthropic.com"]) {
        for (const model of models) {
          const shared = { source: "llm", category: "api_call", keyId, model } as const
          yield {
            traits: { ...shared, merchant: classifyMerchant(merchant) },
            classes: [{ ...shared, merchant, merchantVerdict: null, currency: "USD", hints: [] }],
          }
        }
      }
    }
  }
  return families()
}

export interface Study {
  readonly microThresholdUsd?: number | undefined
}

const withoutRules = oncePer((policy: Policy): Policy => ({ ...policy, rules: [] }))

/** The gate's facts for each class of a family, for a key with no budget. Rules are matched once for the whole family. */
export const factsWithin = (policy: Policy, traits: Traits, { microThresholdUsd = 1 }: Study) => {
  const rules = compilePolicy(policy).rules.filter((rule) => matchesTraits(rule, traits))
  const { limitMicros } = allowanceBudget(policy)
  return (spend: SpendClass, usedAllowanceMicros: Micros = 0): Facts => ({
    ...factsOf(
      { ...bareSpend(0), ...spend },
      {
        policy: withoutRules(policy),
        frozen: false,
        key: { id: spend.keyId, frozen: false, allowedWallets: null },
        merchant: traits.merchant,
        merchantVerdict: spend.merchantVerdict,
        lines: [],
        allowanceRemainingMicros: limitMicros === NEVER ? NEVER : Math.max(0, limitMicros - usedAllowanceMicros),
        microThresholdUsd,
      },
    ),
    rules,
  })
}

/** The inclusive ranges that ascending breakpoints cut out, the first being 0 alone. */
export const rangesOf = (cuts: ReadonlyArray<Micros>): ReadonlyArray<readonly [from: Micros, to: Micros]> =>
  [...new Set(cuts)].sort((a, b) => a - b).map((cut, index, sorted) => [(sorted[index - 1] ?? -1) + 1, cut])

/** `familiesOf` throws for a policy that is too large to study. Anything else is a defect. */
export const studying = <A>(work: () => A): Either.Either<A, InvalidInput> =>
  Either.try({
    try: work,
    catch: (error) => {
      if (error instanceof InvalidInput) return error
      throw error
    },
  })
