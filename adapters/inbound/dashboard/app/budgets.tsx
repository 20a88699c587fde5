import { useState } from "preact/hooks"
import { typedDollars } from "../dollars.ts"
import { allBudgets, type Budget, call } from "./api.ts"
import { Ask } from "./ask.tsx"
import { BudgetBar, useBudgetName } from "./budget-bar.tsx"
import { Field } from "./field.tsx"
import type { Values } from "./form.tsx"
import { Icon } from "./icon.tsx"
import { Await, Empty, Heading } from "./layout.tsx"
import { useLoad } from "./load.ts"
import { ENTITIES, OVER_LIMIT, PERIODS } from "./words.ts"
import { useAgentChoices } from "./workspace.ts"

const FROM_THE_KEY = ["org", "api_key", "user"]

const Entity = () => {
  const [type, setType] = useState("org")
  const agents = useAgentChoices()
  const hint = FROM_THE_KEY.includes(type)
    ? "Follows from the key, so no agent can avoid it."
    : "The agent names this in each request, so it could name another."
  return (
    <>
      <Field name="entity_type" label="Applies to" choices={ENTITIES} value="org" onChange={setType} hint={hint} />
      {type === "api_key" && (
        <Field name="entity_id" label="Which key" choices={{ "*": "Each key, counted apart", ...agents }} />
      )}
      {type !== "org" && type !== "api_key" && (
        <Field
          name="entity_id"
          label={`Which ${type}`}
          placeholder={type === "tag" ? "team=research" : ""}
          hint={`Leave it blank to give each ${type} a limit of its own.`}
        />
      )}
    </>
  )
}

const editable = (values: Values) => ({ limit: typedDollars(values("limit")), policy: values("policy") })

const create = (values: Values) =>
  call("POST /v1/admin/budgets", {
    body: {
      ...editable(values),
      entity_type: values("entity_type"),
      entity_id: values("entity_id") || undefined,
      reset_interval: values("reset_interval") || null,
      time_zone: values("time_zone") || undefined,
    },
  })

const Card = ({ budget }: { budget: Budget }) => {
  const { id, entities } = budget
  const budgetName = useBudgetName()
  const name = budgetName(budget)
  return (
    <article class="card stack">
      <BudgetBar line={budget} />
      {entities.length > 0 && (
        <details>
          <summary>The bar shows the fullest. See all {entities.length}</summary>
          <div class="stack entities">
            {entities.map((entity) => (
              <BudgetBar
                key={entity.entity_id}
                line={{ ...budget, ...entity }}
                name={entity.entity_id === "*" ? "None named" : undefined}
              />
            ))}
          </div>
        </details>
      )}
      <div class="spread foot">
        <small class="muted">
          Over the limit: {OVER_LIMIT[budget.policy].toLowerCase()}
          {budget.reset_interval && ` · ${budget.time_zone}`}
        </small>
        <div class="buttons">
          <Ask
            opener="Edit"
            look="quiet"
            title={name}
            submit="Save"
            onSubmit={(values) => call("PATCH /v1/admin/budgets/:id", { id, body: editable(values) })}
          >
            <Field name="limit" label="Limit" kind="dollars" value={budget.limit} />
            <Field name="policy" label="Over the limit" choices={OVER_LIMIT} value={budget.policy} />
          </Ask>
          <Ask
            opener="Delete"
            look="quiet risky"
            title="Delete this budget?"
            submit="Delete"
            danger
            onSubmit={() => call("DELETE /v1/admin/budgets/:id", { id })}
          >
            <p>“{name}” stops limiting spends at once. The ledger keeps what was spent.</p>
          </Ask>
        </div>
      </div>
    </article>
  )
}

export const Budgets = () => (
  <>
    <Heading title="Budgets" lead="A spend must fit every budget that it falls under.">
      <Ask
        opener={
          <>
            <Icon name="plus" /> New budget
          </>
        }
        look="primary"
        title="New budget"
        submit="Create budget"
        onSubmit={create}
      >
        <Entity />
        <div class="pair">
          <Field name="limit" label="Limit" kind="dollars" />
          <Field name="reset_interval" label="Resets" choices={{ ...PERIODS, "": "Never" }} value="monthly" />
          <Field name="policy" label="Over the limit" choices={OVER_LIMIT} value="strict_block" />
          <Field name="time_zone" label="Time zone" value={Intl.DateTimeFormat().resolvedOptions().timeZone} />
        </div>
      </Ask>
    </Heading>
    <Await loaded={useLoad(allBudgets)}>
      {(budgets) =>
        budgets.length > 0 ? (
          <div class="halves">
            {budgets.map((budget) => (
              <Card key={budget.id} budget={budget} />
            ))}
          </div>
        ) : (
          <Empty icon="budgets" title="No budgets yet">
            <p class="muted">
              Start with a monthly budget for the whole organisation. It covers every key, and model calls too.
            </p>
          </Empty>
        )
      }
    </Await>
  </>
)
