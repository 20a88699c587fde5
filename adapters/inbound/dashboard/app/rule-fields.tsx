import { typedDollars, usd } from "../dollars.ts"
import type { Rule } from "./api.ts"
import { Field, Tick } from "./field.tsx"
import type { Values } from "./form.tsx"
import { Said } from "./layout.tsx"
import { useAgentChoices, useKeyName } from "./workspace.ts"

export const EFFECTS = { approve: "Allow", ask_human: "Ask me", block: "Block" }

export const listOf = (value: string | ReadonlyArray<string> | undefined): ReadonlyArray<string> => [value ?? []].flat()

const joined = (value: Rule["merchant"]) => listOf(value).join(", ")

export const ruleFrom = (values: Values, before?: Rule) => {
  const list = (name: "merchant" | "category" | "model" | "key_id" | "source") => {
    // A value may itself hold a comma, so one that was not touched is not split again.
    if (values(name) === joined(before?.[name])) return before?.[name]
    if (values(name) === "") return undefined
    const items = values(name)
      .split(",")
      .map((item) => item.trim())
      .filter(Boolean)
    return items.length === 1 ? items[0] : items
  }
  const dollars = (name: string) => (values(name) === "" ? undefined : typedDollars(values(name)))
  return {
    // Dropping a condition that has no field here would widen the rule.
    ...before,
    name: values("name"),
    effect: values("effect"),
    merchant: list("merchant"),
    category: list("category"),
    key_id: list("key_id"),
    model: list("model"),
    source: list("source"),
    amount_over: dollars("amount_over"),
    amount_up_to: dollars("amount_up_to"),
    skip_allowance: values("skip_allowance") ? true : undefined,
  }
}

const CONDITIONS = {
  merchant: "at",
  category: "category",
  key_id: "key",
  model: "model",
  source: "source",
  tag: "tag",
  user: "user",
  payee: "payee",
  server: "server",
  tool: "tool",
} as const

type Conditions = Pick<Rule, keyof typeof CONDITIONS | "amount_over" | "amount_up_to" | "except">

export const conditionsOf = (conditions: Conditions, keyName: (id: string) => string): ReadonlyArray<string> => {
  const { amount_over: over, amount_up_to: upTo, except = [] } = conditions
  return [
    ...Object.entries(CONDITIONS).flatMap(([name, label]) => {
      const values = listOf(conditions[name as keyof typeof CONDITIONS])
      return values.length === 0 ? [] : `${label} ${(name === "key_id" ? values.map(keyName) : values).join(" or ")}`
    }),
    ...(over === undefined ? [] : [`over ${usd(over)}`]),
    ...(upTo === undefined ? [] : [`up to ${usd(upTo)}`]),
    ...[except].flat().map((each) => `except ${conditionsOf(each, keyName).join(" and ")}`),
  ]
}

export const RuleFields = ({ rule }: { rule?: Rule }) => {
  const keyName = useKeyName()
  const [keys, sources] = [joined(rule?.key_id), joined(rule?.source)]
  const { tag, user, payee, server, tool, except } = rule ?? {}
  const others = conditionsOf({ tag, user, payee, server, tool, except }, keyName)
  return (
    <>
      <div class="pair">
        <Field name="name" label="Name" value={rule?.name} />
        <Field name="effect" label="Effect" choices={EFFECTS} value={rule?.effect ?? "ask_human"} />
      </div>
      <p class="muted">A spend must meet every condition that you fill in. Put commas between alternatives.</p>
      <div class="pair">
        <Field name="merchant" label="Merchant" value={joined(rule?.merchant)} placeholder="Any" />
        <Field name="category" label="Category" value={joined(rule?.category)} placeholder="Any" />
        <Field name="amount_over" label="Amount over" kind="dollars" value={rule?.amount_over} />
        <Field name="amount_up_to" label="Amount up to" kind="dollars" value={rule?.amount_up_to} />
        <Field
          name="key_id"
          label="Key"
          value={keys}
          choices={{ [keys]: listOf(rule?.key_id).map(keyName).join(", "), "": "Any", ...useAgentChoices() }}
        />
        <Field
          name="source"
          label="Source"
          value={sources}
          choices={{ [sources]: sources, "": "Any", api: "API or MCP", llm: "LLM proxy", x402: "x402 wallet" }}
        />
      </div>
      <Field name="model" label="Model" value={joined(rule?.model)} placeholder="Any" />
      {others.length > 0 && (
        <p class="muted">
          Kept as they are, and changed with Edit as JSON: <Said text={others.join(" · ")} />
        </p>
      )}
      <Tick
        name="skip_allowance"
        label="Skip the daily allowance"
        hint="For an allow rule. Only budgets then limit what it lets through."
        ticked={rule?.skip_allowance}
      />
    </>
  )
}
