import { call, type Policy, type Rule } from "./api.ts"
import { Ask } from "./ask.tsx"
import { Field } from "./field.tsx"
import { Icon } from "./icon.tsx"
import { Await, Badge, Heading, Said } from "./layout.tsx"
import { useLoad } from "./load.ts"
import { editPolicy, RULE_GONE, replaceRule, same } from "./policy-edits.ts"
import { Settings } from "./policy-settings.tsx"
import { conditionsOf, EFFECTS, RuleFields, ruleFrom } from "./rule-fields.tsx"
import { parseStrictly } from "./strict-json.ts"
import { useKeyName } from "./workspace.ts"

const TONES = { approve: "good", ask_human: "warn", block: "bad" } as const

const RuleRow = ({ rule }: { rule: Rule }) => {
  const keyName = useKeyName()
  const conditions = conditionsOf(rule, keyName)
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
          gone={RULE_GONE}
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
          gone={RULE_GONE}
          onSubmit={() => replaceRule(rule)}
        >
          <p>It stops applying from the next spend.</p>
        </Ask>
      </div>
    </li>
  )
}

/** The whole document, which also holds model prices and expectations. It is never saved over a change that it lacks. */
const JsonEditor = ({ policy }: { policy: Policy }) => (
  <Ask
    opener="Edit as JSON"
    title="The policy as JSON"
    submit="Replace policy"
    blame="document"
    onSubmit={async (_values, { verbatim }) => {
      const edited = parseStrictly(verbatim("document")) as object
      return editPolicy((current) => {
        if (same(current, policy)) return edited
        throw new Error("The policy has been changed since you opened this. Copy your edits, close it and start again.")
      })
    }}
  >
    <Field
      name="document"
      label="Document"
      rows={18}
      value={JSON.stringify(policy, null, 2)}
      hint="A key that you leave out takes its default."
    />
  </Ask>
)

export const PolicyScreen = () => {
  const loaded = useLoad(() => call("GET /v1/admin/policy"))
  return (
    <>
      <Heading title="Policy" lead="What goes ahead alone, what waits for you, and what never happens.">
        {loaded.value && <JsonEditor policy={loaded.value} />}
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
                onSubmit={(values, { call }) => call("POST /v1/admin/policy/rules", { body: ruleFrom(values) })}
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
    </>
  )
}
