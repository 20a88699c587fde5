import { useRef } from "preact/hooks"
import { typedDollars } from "../dollars.ts"
import type { Policy } from "./api.ts"
import { setText, TICKED } from "./draft.ts"
import { Field, Tick } from "./field.tsx"
import { Form, type Saving, type Values } from "./form.tsx"
import { editPolicy } from "./policy-edits.ts"
import { useWorkspace } from "./workspace.ts"

const textsOf = (policy: Policy) => ({
  unattended_daily_limit: String(policy.unattended_daily_limit ?? ""),
  unlimited: policy.unattended_daily_limit === null ? TICKED : "",
  on_low_score: policy.on_low_score,
  known_merchants: policy.known_merchants.join("\n"),
})

export const Settings = ({ policy }: { policy: Policy }) => {
  const { announce } = useWorkspace()
  const card = useRef<HTMLElement>(null)
  const empty = (name: string) => setText(card.current?.querySelector("form") as HTMLFormElement, name, "")
  const save = async (values: Values, { unchanged, stored }: Saving) => {
    const allowance = values("unattended_daily_limit")
    const saved = await editPolicy((current) => {
      unchanged(textsOf(current))
      return {
        ...current,
        unattended_daily_limit: allowance === "" && values("unlimited") ? null : typedDollars(allowance),
        on_low_score: values("on_low_score"),
        known_merchants: values("known_merchants")
          .split("\n")
          .filter((line) => line.trim() !== ""),
      }
    })
    stored(textsOf(saved))
    announce("Policy saved.")
    return saved
  }
  return (
    <section ref={card} class="card">
      <Form submit="Save" texts={textsOf(policy)} onSubmit={save}>
        <div class="evidence">
          <div class="form">
            <Field
              name="unattended_daily_limit"
              label="Daily allowance"
              kind="dollars"
              hint="What one key may spend in a UTC day before you are asked."
              onInput={() => empty("unlimited")}
            />
            <Tick name="unlimited" label="No limit" onChange={(ticked) => ticked && empty("unattended_daily_limit")} />
            <Field
              name="on_low_score"
              label="A low score at an unknown merchant"
              choices={{ block: "Block", ask_human: "Ask me" }}
            />
          </div>
          <Field
            name="known_merchants"
            label="Known merchants"
            rows={7}
            placeholder="example.com"
            hint="One on each line. They and their subdomains score as known."
          />
        </div>
      </Form>
    </section>
  )
}
