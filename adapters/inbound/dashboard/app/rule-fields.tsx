import { typedDollars } from "../dollars.ts"
import type { Rule } from "./api.ts"
import { Field, Tick } from "./field.tsx"
import type { Values } from "./form.tsx"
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

export const RuleFields = ({ rule }: { rule?: Rule }) => {
  const keyName = useKeyName()
  const [keys, sources] = [joined(rule?.key_id), joined(rule?.source)]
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
      <Tick
        name="skip_allowance"
        label="Skip the daily allowance"
        hint="For an allow rule. Only budgets then limit what it lets through."
        ticked={rule?.skip_allowance}
      />
    </>
  )
}
