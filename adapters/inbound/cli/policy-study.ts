import * as Either from "effect/Either"
import type { SpendClass } from "../../../core/policy/classes.ts"
import type { PolicyChange, Side } from "../../../core/policy/diff.ts"
import { ANY_OTHER } from "../../../core/policy/dimensions.ts"
import type { Verification } from "../../../core/policy/verify.ts"
import type { InvalidInput } from "../../../ports/model/errors.ts"
import { MAX_AMOUNT_MICROS, toUsd } from "../../../ports/model/money.ts"
import { Policy } from "../../../ports/model/policy.ts"
import { command } from "./command.ts"
import { EXIT, failed } from "./failure.ts"
import { readJsonFile } from "./json-file.ts"
import { argument, flag, json, optional, whole } from "./options.ts"
import { counted, type Lines, show, usd } from "./output.ts"

const studied = <A>(result: Either.Either<A, InvalidInput>): A =>
  Either.getOrThrowWith(result, ({ message }) => failed(message))

/** Null stands for any key, or model, that no rule names. */
const presentClass = (spend: SpendClass) => ({
  merchant: spend.merchant,
  category: spend.category,
  source: spend.source,
  key_id: spend.keyId === ANY_OTHER ? null : spend.keyId,
  model: spend.model === ANY_OTHER ? null : spend.model,
  currency: spend.currency,
  risk_hints: spend.hints,
  merchant_verdict: spend.merchantVerdict,
})

const classText = (spend: ReturnType<typeof presentClass>): string =>
  [
    `at ${spend.merchant ?? "no named merchant"}`,
    spend.category === null ? "no category" : `category ${spend.category}`,
    spend.source !== "api" && `source ${spend.source}`,
    spend.key_id !== null && `key ${spend.key_id}`,
    spend.model !== null && `model ${spend.model}`,
    spend.currency !== "USD" && `paid in ${spend.currency}`,
    spend.risk_hints.length > 0 && `hints ${spend.risk_hints.join(" ")}`,
    spend.merchant_verdict !== null && `PayCheck says ${spend.merchant_verdict}`,
  ]
    .filter(Boolean)
    .join(", ")

export const verdictText = (side: { verdict: string; reason_codes: Lines; rules?: Lines }): string =>
  `${side.verdict} (${[...side.reason_codes, ...(side.rules ?? []).map((name) => `"${name}"`)].join(", ")})`

const presentVerification = (result: Verification) => ({
  passed: result.breaches.length === 0,
  breaches: result.breaches.map(({ kind, name, spend, amountMicros, verdict, reasonCodes }) => ({
    kind,
    name,
    spend: { amount: toUsd(amountMicros), ...presentClass(spend) },
    verdict,
    reason_codes: reasonCodes,
  })),
  dead_rules: result.deadRules,
  idle_expectations: result.idleExpectations,
  laws: result.laws,
  expectations: result.expectations,
  classes: result.classes,
  spends_tried: result.spendsTried,
})

const WHY_DEAD = { unmatched: "no spend meets its conditions", shadowed: "something stronger always decides first" }

const verificationText = (result: ReturnType<typeof presentVerification>): Lines => [
  ...result.breaches.flatMap((breach) => [
    `Broken ${breach.kind} "${breach.name}". The smallest spend that breaks it:`,
    `  ${usd(breach.spend.amount)} ${classText(breach.spend)}`,
    `  gets ${verdictText(breach)}`,
  ]),
  ...result.dead_rules.map(({ name, why }) => `Warning: the rule "${name}" can never apply: ${WHY_DEAD[why]}.`),
  ...result.idle_expectations.map((name) => `Warning: no spend meets the conditions of the expectation "${name}".`),
  `${result.passed ? "Passed" : "Failed"}: checked ${counted(result.laws, "law")} and ${counted(result.expectations, "expectation")} on ${counted(result.spends_tried, "spend")}.`,
]

export const verifyCommand = command(
  "policy verify",
  {
    about: "Check a policy file against the laws and its own expectations. Exits 1 if one breaks.",
    examples: ["policy.json"],
    takes: {
      file: argument("file", "A policy file."),
      seed: optional(whole("seed", 0, 2 ** 31 - 1, "For the random amounts tried after the breakpoints (1).")),
      json,
    },
  },
  async ({ file, seed, json }, host) => {
    const policy = readJsonFile(file, Policy)
    const { verifyPolicy } = await import("../../../core/policy/verify.ts")
    const result = presentVerification(
      studied(verifyPolicy(policy, { microThresholdUsd: host.microThresholdUsd(), seed })),
    )
    show(json, result, verificationText)
    if (!result.passed) process.exitCode = EXIT.failed
  },
)

const presentSide = ({ verdict, reasonCodes, rules }: Side) => ({ verdict, reason_codes: reasonCodes, rules })

const presentChange = (change: PolicyChange) => ({
  loosens: change.loosens,
  before: presentSide(change.before),
  after: presentSide(change.after),
  example: presentClass(change.example),
  from: toUsd(change.fromMicros),
  to: toUsd(change.toMicros),
  used_allowance: toUsd(change.usedAllowanceMicros),
  classes: change.classes,
})

const changeText = (change: ReturnType<typeof presentChange>): Lines => {
  const { from, to, used_allowance: used } = change
  const upper = to === toUsd(MAX_AMOUNT_MICROS) ? "and up" : `to ${usd(to)}`
  return [
    `${change.loosens ? "Looser" : "Stricter"}: ${verdictText(change.before)} becomes ${verdictText(change.after)}`,
    `  such as ${from === to ? usd(to) : `${usd(from)} ${upper}`} ${classText(change.example)}`,
    ...(used > 0 ? [`  once the key has spent ${usd(used)} unattended that day`] : []),
  ]
}

export const diffCommand = command(
  "policy diff",
  {
    about: "List the kinds of spend whose verdict differs between two policy files, loosenings first.",
    examples: ["old.json new.json", "old.json new.json --exit-code --json"],
    takes: {
      oldFile: argument("old", "The policy file as it is."),
      newFile: argument("new", "The policy file as it would be."),
      exitCode: flag("exit-code", "Exit 1 if any verdict changes."),
      json,
    },
  },
  async ({ oldFile, newFile, exitCode, json }, host) => {
    const [old, next] = [readJsonFile(oldFile, Policy), readJsonFile(newFile, Policy)]
    const { diffPolicies } = await import("../../../core/policy/diff.ts")
    const changes = studied(diffPolicies(old, next, { microThresholdUsd: host.microThresholdUsd() })).map(presentChange)
    const looser = changes.filter(({ loosens }) => loosens).length
    show(json, { changes }, () =>
      changes.length === 0
        ? ["No verdict changes."]
        : [...changes.flatMap(changeText), `In all: ${looser} looser, ${changes.length - looser} stricter.`],
    )
    if (exitCode && changes.length > 0) process.exitCode = EXIT.failed
  },
)
