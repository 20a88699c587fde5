import { typedDollars, usd } from "../dollars.ts"
import { useAddress } from "./address.ts"
import { AgentWords } from "./agent-words.tsx"
import { call, downloadSpends, type Spend } from "./api.ts"
import { Ask } from "./ask.tsx"
import { useAttempt } from "./attempt.ts"
import { midnight } from "./days.ts"
import { Field } from "./field.tsx"
import type { Saving, Values } from "./form.tsx"
import { Icon } from "./icon.tsx"
import { Await, Badge, Empty, Facts, Heading, Pager, Problem, Said } from "./layout.tsx"
import { usePages } from "./load.ts"
import { Only } from "./only.tsx"
import { tagsText, when, wouldHave } from "./words.ts"
import { useAgentChoices, useKeyName, useWorkspace } from "./workspace.ts"

const TONES = { held: "warn", settled: "good", released: "plain" } as const

export const SpendRow = ({ spend }: { spend: Spend }) => {
  const keyName = useKeyName()
  const { announce } = useWorkspace()
  const tool = spend.tool && `${spend.server} / ${spend.tool}`
  const correct = async (values: Values, { call }: Saving) => {
    const body = { amount: typedDollars(values("amount")), reason: values("reason") }
    const { amount } = await call("POST /v1/admin/spends/:id/correct", { id: spend.id, body })
    announce(`Corrected to ${usd(amount)}.`)
  }
  return (
    <details>
      <summary class="row spend">
        <span class="grow">
          <b>
            <Said text={spend.merchant ?? spend.provider ?? "No merchant"} />
          </b>
          <small class="muted">
            <Said text={tool ?? spend.purpose ?? spend.model ?? spend.category ?? ""} />
          </small>
        </span>
        <span class="by">{keyName(spend.key_id)}</span>
        <time dateTime={spend.created_at}>{when(spend.created_at)}</time>
        <span class="state">
          <Badge tone={spend.estimated ? "plain" : TONES[spend.status]}>
            {spend.estimated ? "estimated" : spend.status}
          </Badge>
        </span>
        <b class="figure">{usd(spend.amount)}</b>
      </summary>
      <div class="opened evidence">
        <div class="stack">
          <Facts
            facts={{
              Id: spend.id,
              Key: keyName(spend.key_id),
              Source: spend.source,
              Server: spend.server,
              Tool: spend.tool,
              Held: usd(spend.held_amount),
              Closed: spend.closed_at && when(spend.closed_at),
              Approval: spend.action_id,
              "Would have": wouldHave(spend.would_have),
            }}
          />
          <Only may="configure">
            <div class="buttons">
              <Ask
                opener="Correct…"
                title={`Correct ${usd(spend.amount)} at ${spend.merchant ?? spend.provider ?? "no named merchant"}`}
                submit="Correct"
                texts={{ amount: String(spend.amount) }}
                gone="The list behind has moved on. You can still correct this spend."
                onSubmit={correct}
              >
                <Field name="amount" label="What was really paid" kind="dollars" hint="Budgets and reports follow." />
                <Field name="reason" label="Reason" hint="Kept in the journal, with the amount before." />
              </Ask>
            </div>
          </Only>
        </div>
        <AgentWords
          quote={spend.purpose}
          facts={{
            Merchant: spend.merchant,
            Category: spend.category,
            Provider: spend.provider,
            Model: spend.model,
            "Tokens in": spend.input_tokens,
            "Tokens out": spend.output_tokens,
            Agent: spend.agent_id,
            Session: spend.session_id,
            Customer: spend.customer,
            Tags: tagsText(spend.tags),
          }}
        />
      </div>
    </details>
  )
}

export const Ledger = () => {
  const { choices, visit, choose, clear } = useAddress()
  const { from = "", to = "", key_id = "", status = "", merchant = "", model = "" } = choices
  const filters = { from: midnight(from), to: midnight(to, 1), key_id, status, merchant, model }
  const pages = usePages(
    (cursor) => call("GET /v1/admin/spends", { query: { ...filters, cursor } }),
    JSON.stringify(filters),
  )
  const { busy, error, attempt } = useAttempt()
  const filter = (name: string) => ({ name, value: choices[name], onChange: (text: string) => choose(name, text) })
  return (
    <>
      <Heading title="Ledger" lead="Every hold, and what became of it.">
        <button type="button" disabled={busy} onClick={() => attempt(() => downloadSpends(filters))}>
          <Icon name="download" /> {busy ? "Exporting…" : "Export CSV"}
        </button>
      </Heading>
      <Problem message={error && `Nothing was exported. ${error}`} />
      <form class="filters" aria-label="Filters" key={visit} onSubmit={(event) => event.preventDefault()}>
        <Field {...filter("from")} label="From" kind="date" />
        <Field {...filter("to")} label="To" kind="date" />
        <Field {...filter("key_id")} label="Key" choices={{ [key_id]: key_id, "": "Any", ...useAgentChoices(true) }} />
        <Field
          {...filter("status")}
          label="Status"
          choices={{ "": "Any", held: "Held", settled: "Settled", released: "Released" }}
        />
        <Field {...filter("merchant")} label="Merchant" placeholder="Any" />
        <Field {...filter("model")} label="Model" placeholder="Any" />
        {Object.values(filters).some(Boolean) && (
          <button type="button" class="quiet" onClick={clear}>
            Clear filters
          </button>
        )}
      </form>
      <Await loaded={pages}>
        {({ data }) => {
          if (data.length > 0)
            return (
              <div class="card rows">
                {data.map((spend) => (
                  <SpendRow key={spend.id} spend={spend} />
                ))}
              </div>
            )
          return Object.values(filters).some(Boolean) ? (
            <Empty icon="ledger" title="No spend matches these filters" />
          ) : (
            <Empty icon="ledger" title="No spends yet">
              <p class="muted">An approved spend appears here as a hold. Blocked ones are in the journal.</p>
              <Only may="configure">
                <a class="button primary" href="#/overview">
                  Make the first spend
                </a>
              </Only>
            </Empty>
          )
        }}
      </Await>
      <Pager pages={pages} />
    </>
  )
}
