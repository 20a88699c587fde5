import { useState } from "preact/hooks"
import { typedDollars, usd } from "../dollars.ts"
import { call, type Policy, type Rule } from "./api.ts"
import { Ask, Dialog, Field, Form, Tick, type Values } from "./form.tsx"
import { Icon } from "./icon.tsx"
import { Await, Badge, Heading, Said } from "./layout.tsx"
import { useLoad } from "./load.ts"
import { EFFECTS, listOf, RuleFields, ruleFrom } from "./rule-fields.tsx"
import { useKeyName, useWorkspace } from "./workspace.ts"

const TONES = { approve: "good", ask_human: "warn", block: "bad" } as const

const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b)

const STALE = "The policy has been changed since you opened this. Close it and start again."

/** Edits the policy as it is now, not as it was last shown, so that another owner's change is kept. */
const editPolicy = async (edit: (policy: Policy) => object) =>
  call("PUT /v1/admin/policy", { body: edit(await call("GET /v1/admin/policy")) })

const replaceRule = (rule: Rule, ...replacement: ReadonlyArray<object>) =>
  editPolicy((policy) => {
    const index = policy.rules.findIndex((each) => same(each, rule))
    if (index < 0) throw new Error(STALE)
    return { ...policy, rules: [...policy.rules.slice(0, index), ...replacement, ...policy.rules.slice(index + 1)] }
  })

const RuleRow = ({ rule }: { rule: Rule }) => {
  const keyName = useKeyName()
  const named = (label: string, values: ReadonlyArray<string>) => values.length > 0 && `${label} ${values.join(" or ")}`
  const conditions = [
    named("at", listOf(rule.merchant)),
    named("category", listOf(rule.category)),
    named("key", listOf(rule.key_id).map(keyName)),
    named("model", listOf(rule.model)),
    named("source", listOf(rule.source)),
    rule.amount_over !== undefined && `over ${usd(rule.amount_over)}`,
    rule.amount_up_to !== undefined && `up to ${usd(rule.amount_up_to)}`,
  ].filter(Boolean)
  return (
    <li class="row key">
      <span class="grow">
        <span>
          <Badge tone={TONES[rule.effect]}>{EFFECTS[rule.effect]}</Badge>{" "}
          <b>
            <Said text={rule.name} />
          </b>
        </span>
        <small class="muted">
          <Said text={conditions.join(" · ") || "every spend"} />
          {rule.skip_allowance && " · skips the allowance"}
        </small>
      </span>
      <div class="buttons">
        <Ask
          opener="Edit"
          look="quiet"
          title="Edit rule"
          submit="Save rule"
          onSubmit={(values) => replaceRule(rule, ruleFrom(values, rule))}
        >
          <RuleFields rule={rule} />
        </Ask>
        <Ask
          opener="Delete"
          look="quiet risky"
          title={`Delete “${rule.name}”?`}
          submit="Delete"
          danger
          onSubmit={() => replaceRule(rule)}
        >
          <p>It stops applying from the next spend.</p>
        </Ask>
      </div>
    </li>
  )
}

const Settings = ({ policy }: { policy: Policy }) => {
  const { announce } = useWorkspace()
  const save = async (values: Values) => {
    await editPolicy((current) => ({
      ...current,
      unattended_daily_limit: values("unlimited") ? null : typedDollars(values("unattended_daily_limit")),
      on_low_score: values("on_low_score"),
      known_merchants: values("known_merchants")
        .split("\n")
        .filter((line) => line.trim() !== ""),
    }))
    announce("Policy saved.")
  }
  return (
    <section class="card">
      <Form
        key={JSON.stringify([policy.unattended_daily_limit, policy.on_low_score, policy.known_merchants])}
        submit="Save"
        onSubmit={save}
      >
        <div class="evidence">
          <div class="form">
            <Field
              name="unattended_daily_limit"
              label="Daily allowance"
              kind="dollars"
              value={policy.unattended_daily_limit}
              hint="What one key may spend in a UTC day before you are asked."
            />
            <Tick
              name="unlimited"
              label="No limit, whatever the amount above"
              ticked={policy.unattended_daily_limit === null}
            />
            <Field
              name="on_low_score"
              label="A low score at an unknown merchant"
              choices={{ block: "Block", ask_human: "Ask me" }}
              value={policy.on_low_score}
            />
          </div>
          <Field
            name="known_merchants"
            label="Known merchants"
            rows={7}
            value={policy.known_merchants.join("\n")}
            placeholder="example.com"
            hint="One on each line. They and their subdomains score as known."
          />
        </div>
      </Form>
    </section>
  )
}

/** The whole document, which also holds model prices and expectations. */
const JsonEditor = ({ opened, onClose }: { opened: Policy; onClose: () => void }) => {
  const save = async (values: Values) => {
    const edited = JSON.parse(values("document"))
    await editPolicy((current) => {
      if (!same(current, opened)) throw new Error(STALE)
      return edited
    })
    onClose()
  }
  return (
    <Dialog title="The policy as JSON" onClose={onClose}>
      <Form submit="Replace policy" blame="document" onCancel={onClose} onSubmit={save}>
        <Field
          name="document"
          label="Document"
          rows={18}
          value={JSON.stringify(opened, null, 2)}
          hint="A key that you leave out takes its default."
        />
      </Form>
    </Dialog>
  )
}

export const PolicyScreen = () => {
  const loaded = useLoad(() => call("GET /v1/admin/policy"))
  const [opened, setOpened] = useState<Policy | undefined>(undefined)
  return (
    <>
      <Heading title="Policy" lead="What goes ahead alone, what waits for you, and what never happens.">
        <button type="button" onClick={() => setOpened(loaded.value)}>
          Edit as JSON
        </button>
      </Heading>
      <Await loaded={loaded}>
        {(policy) => (
          <>
            <Settings policy={policy} />
            <div class="spread">
              <div>
                <h2>Rules</h2>
                <p class="muted">Block beats ask, and ask beats allow, in any order.</p>
              </div>
              <Ask
                opener={
                  <>
                    <Icon name="plus" /> New rule
                  </>
                }
                title="New rule"
                submit="Save rule"
                onSubmit={(values) => call("POST /v1/admin/policy/rules", { body: ruleFrom(values) })}
              >
                <RuleFields />
              </Ask>
            </div>
            <ul class="card rows">
              {policy.rules.map((rule) => (
                <RuleRow key={JSON.stringify(rule)} rule={rule} />
              ))}
              {policy.rules.length === 0 && (
                <li class="row muted">No rules. Scores, budgets and the allowance decide.</li>
              )}
            </ul>
          </>
        )}
      </Await>
      {opened && <JsonEditor opened={opened} onClose={() => setOpened(undefined)} />}
    </>
  )
}
