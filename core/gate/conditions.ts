import { MAX_LIMIT_MICROS, type Micros, toMicros } from "../../ports/model/money.ts"
import type { Conditions, Policy, Rule } from "../../ports/model/policy.ts"
import type { GateSource } from "../../ports/model/spend.ts"
import { oncePer } from "../ledger/memo.ts"
import { type Merchant, merchantId, suspectedIn } from "../scoring/merchant.ts"
import { categorySlug } from "../scoring/v1.ts"

/** A rule's conditions in the form that spends are compared with. A null set matches anything. */
export interface Matcher {
  readonly merchants: ReadonlySet<string> | null
  /** For rules that tighten: a merchant also matches by what a badly written address seems to mean. */
  readonly suspicious?: boolean
  readonly categories: ReadonlySet<string> | null
  readonly keyIds: ReadonlySet<string> | null
  readonly models: ReadonlySet<string> | null
  readonly sources: ReadonlySet<string> | null
  /** Matches amounts above `overMicros`, up to and including `upToMicros`. */
  readonly overMicros: Micros
  readonly upToMicros: Micros
}

export interface CompiledRule extends Matcher {
  readonly rule: Rule
}

/** A spend as rules see it, apart from its amount. */
export interface Traits {
  readonly merchant: Merchant | null
  readonly category: string | null
  readonly keyId: string
  readonly model: string | null
  readonly source: GateSource
}

const setOf = (values: string | ReadonlyArray<string> | undefined, canonical: (value: string) => string) =>
  values === undefined ? null : new Set([values].flat().map(canonical))

const lowerCase = (text: string) => text.toLowerCase()

export const matcherOf = (conditions: Conditions): Matcher => ({
  merchants: setOf(conditions.merchant, merchantId),
  categories: setOf(conditions.category, categorySlug),
  keyIds: setOf(conditions.key_id, lowerCase),
  models: setOf(conditions.model, lowerCase),
  sources: setOf(conditions.source, lowerCase),
  overMicros: conditions.amount_over === undefined ? -1 : toMicros(conditions.amount_over, "floor"),
  upToMicros: conditions.amount_up_to === undefined ? MAX_LIMIT_MICROS : toMicros(conditions.amount_up_to, "floor"),
})

export const compilePolicy = oncePer((policy: Policy) => ({
  rules: policy.rules.map(
    (rule): CompiledRule => ({ rule, suspicious: rule.effect !== "approve", ...matcherOf(rule) }),
  ),
  knownMerchants: new Set(policy.known_merchants.map(merchantId)),
}))

export const covers = (ids: ReadonlySet<string>, merchant: Merchant | null, suspicious = false): boolean =>
  merchant !== null && (suspicious ? suspectedIn(merchant) : merchant.coveredBy).some((id) => ids.has(id))

const has = (values: ReadonlySet<string> | null, value: string | null | undefined) =>
  values === null || (typeof value === "string" && values.has(value))

export const matchesTraits = (matcher: Matcher, traits: Traits): boolean =>
  has(matcher.sources, traits.source) &&
  has(matcher.keyIds, traits.keyId) &&
  has(matcher.categories, traits.category) &&
  has(matcher.models, traits.model?.toLowerCase()) &&
  (matcher.merchants === null || covers(matcher.merchants, traits.merchant, matcher.suspicious))

export const matchesAmount = (matcher: Matcher, amountMicros: Micros): boolean =>
  amountMicros > matcher.overMicros && amountMicros <= matcher.upToMicros
