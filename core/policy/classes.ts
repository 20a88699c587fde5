import * as Either from "effect/Either"
import { NEVER } from "../../ports/model/budget.ts"
import { InvalidInput, invalid } from "../../ports/model/errors.ts"
import type { Tags } from "../../ports/model/fields.ts"
import { MAX_AMOUNT_MICROS, type Micros } from "../../ports/model/money.ts"
import type { Policy } from "../../ports/model/policy.ts"
import type { MerchantVerdict } from "../../ports/model/score.ts"
import type { GateSource } from "../../ports/model/spend.ts"
import { allowanceBudget } from "../budgets/lines.ts"
import { breakpoints } from "../gate/breakpoints.ts"
import { applying, compilePolicy, type Traits } from "../gate/conditions.ts"
import { type Facts, factsOf } from "../gate/facts.ts"
import { bareSpend } from "../gate/request.ts"
import { oncePer } from "../ledger/memo.ts"
import { classifyMerchant } from "../scoring/merchant.ts"
import { WEIGHTS } from "../scoring/v1.ts"
import { dimensionsOf, taggingsOf } from "./dimensions.ts"
import { AS_ASKED, type Pricing, pricingOf, type ToolSample, toolSamples } from "./tool-samples.ts"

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
  /** These are present where the policies make them matter. `tags` includes the key's `fixedTags`. */
  readonly user?: string | undefined
  readonly tags?: Tags | undefined
  readonly fixedTags?: Tags | undefined
  readonly tool?: ToolSample | undefined
}

/** Classes that the same rules match. They differ only in what the score sees. */
export interface Family {
  readonly traits: Traits
  readonly classes: ReadonlyArray<SpendClass>
  readonly tool?: ToolSample
}

const MAX_CLASSES = 2_000_000

/** One currency and set of hints for each total that their penalties can reach. */
const RISKS = [
  ...[0, 1, 2, 3].map((count) => ({ currency: "USD", hints: WEIGHTS.hints_up.slice(0, count) })),
  ...["USDT", "ETH"].map((currency) => ({ currency, hints: WEIGHTS.hints_up.slice(0, 3) })),
]

const hasAny = (tags: Tags) => Object.keys(tags).length > 0

export const familiesOf = (policies: ReadonlyArray<Policy>): Iterable<Family> => {
  const dimensions = dimensionsOf(policies)
  const { merchants, categories, keyIds, users, sources, models, modelMerchants, toolMerchants, tagChoices } =
    dimensions
  // A policy that says nothing of tools asks about them all, and is studied without them.
  const gatesTools =
    dimensions.namesToolSource ||
    dimensions.servers.length + dimensions.tools.length > 0 ||
    policies.some(({ tools, unlisted_tools }) => tools !== undefined || unlisted_tools !== undefined)
  const tools = gatesTools ? toolSamples(policies, dimensions) : []
  const callerCount = tagChoices.reduce((count, { length }) => count * length, keyIds.length * users.length)
  const spendCount =
    merchants.length * categories.length * sources.length * RISKS.length * 3 +
    models.length * modelMerchants.length +
    tools.length * (1 + toolMerchants.length)
  if (callerCount * spendCount > MAX_CLASSES) {
    throw invalid(
      "policy",
      `tells apart more than ${MAX_CLASSES} classes of spend, too many to try; name merchants or keys together in lists`,
    )
  }
  const callers = keyIds.flatMap((keyId) =>
    users.flatMap((user) =>
      taggingsOf(tagChoices).map(({ tags, fixedTags }) => ({
        keyId,
        ...(user !== null && { user }),
        ...(hasAny(tags) && { tags, fixedTags }),
      })),
    ),
  )
  // The gate fixes everything else about a call that it carries.
  const carried = { category: "api_call", merchantVerdict: null, currency: "USD", hints: [] } as const

  function* families(): Generator<Family> {
    for (const caller of callers) {
      for (const source of sources) {
        for (const { text, merchant } of merchants) {
          const verdicts = merchant?.target ? ([null, "trusted", "suspicious"] as const) : [null]
          for (const category of categories) {
            const shared = { source, category, ...caller, model: null }
            const classes = verdicts.flatMap((merchantVerdict) =>
              RISKS.map((risk) => ({ ...shared, ...risk, merchant: text, merchantVerdict })),
            )
            yield { traits: { ...shared, merchant }, classes }
          }
        }
      }
      for (const merchant of modelMerchants) {
        for (const model of models) {
          const spend = { ...carried, ...caller, source: "llm", model, merchant } as const
          yield { traits: { ...spend, merchant: classifyMerchant(merchant) }, classes: [spend] }
        }
      }
      for (const tool of tools) {
        for (const merchant of [tool.server, ...toolMerchants]) {
          const spend = { ...carried, ...caller, source: "tool", model: null, merchant } as const
          const traits = { ...spend, merchant: classifyMerchant(merchant), server: tool.server, tool: tool.name }
          yield { traits, tool, classes: [{ ...spend, tool }] }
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

/** The gate's facts, and how it comes by the amount that it judges. */
export type StudiedFacts = Facts & { readonly pricing: Pricing }

/** The family as one policy sees it: a tool's category and price are that policy's. */
export const seenBy = (policy: Policy, { traits, tool }: Family) => {
  const cost = tool && pricingOf(policy, tool)
  return {
    traits: cost ? { ...traits, category: cost.category } : traits,
    pricing: cost ?? AS_ASKED,
    unknown: cost?.unknown || undefined,
  }
}

/** The gate's facts for each class of a family, for a key with no budget. Rules are matched once for the whole family. */
export const factsWithin = (policy: Policy, family: Family, { microThresholdUsd = 1 }: Study) => {
  const { traits, pricing, unknown } = seenBy(policy, family)
  const rules = applying(compilePolicy(policy).rules, traits)
  const { limitMicros } = allowanceBudget(policy)
  return (
    { tool, tags = {}, fixedTags = {}, user, ...spend }: SpendClass,
    usedAllowanceMicros: Micros = 0,
  ): StudiedFacts => ({
    ...factsOf(
      {
        ...bareSpend(0),
        ...spend,
        category: traits.category,
        tool: tool && { ...tool, digest: "" },
        amountUnknown: unknown,
      },
      {
        policy: withoutRules(policy),
        frozen: false,
        key: { id: spend.keyId, frozen: false, allowedWallets: null, tags: fixedTags, user: user ?? null },
        merchant: traits.merchant,
        tags,
        merchantVerdict: spend.merchantVerdict,
        lines: [],
        allowanceRemainingMicros: limitMicros === NEVER ? NEVER : Math.max(0, limitMicros - usedAllowanceMicros),
        microThresholdUsd,
      },
    ),
    rules,
    pricing,
  })
}

/** What the gate judges, for a spend or a call of this amount. */
export const judgedAmount = ({ pricing }: StudiedFacts, amountMicros: Micros): Micros =>
  pricing.fixedMicros ?? Math.min(MAX_AMOUNT_MICROS, Math.ceil(amountMicros * pricing.scale))

/** The breakpoints in terms of the amount that is asked for. */
export const cutsAsked = (facts: StudiedFacts): ReadonlyArray<Micros> => {
  const { fixedMicros, scale } = facts.pricing
  if (fixedMicros !== null) return [0, MAX_AMOUNT_MICROS]
  return scale === 1
    ? breakpoints(facts)
    : [...breakpoints(facts).map((cut) => Math.min(MAX_AMOUNT_MICROS, Math.floor(cut / scale))), MAX_AMOUNT_MICROS]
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
