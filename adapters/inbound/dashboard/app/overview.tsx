import { useState } from "preact/hooks"
import { roughUsd } from "../dollars.ts"
import { useAddress } from "./address.ts"
import { allBudgets, call, type Summary } from "./api.ts"
import { BudgetBar } from "./budget-bar.tsx"
import { Chart } from "./chart.tsx"
import { FirstSteps } from "./first-steps.tsx"
import { FreezeButton } from "./freeze.tsx"
import { Await, Heading, Said } from "./layout.tsx"
import { useLoad } from "./load.ts"
import { Only } from "./only.tsx"
import { count } from "./words.ts"
import { useKeyName, useMay, useWorkspace } from "./workspace.ts"

const TOP = 5

const PERIODS = [7, 30, 90, 365]

const Shares = ({
  title,
  shares,
  nameOf,
}: {
  title: string
  shares: Summary["by_key"]
  nameOf: (name: string) => string
}) => {
  const [all, setAll] = useState(false)
  const most = shares[0]?.spent || 1
  return (
    <section class="card stack" aria-label={title}>
      <h2>{title}</h2>
      <ul class="shares">
        {shares.slice(0, all ? undefined : TOP).map(({ name, spent }) => (
          <li key={name}>
            <Said text={nameOf(name)} />
            <span class="figure">{roughUsd(spent)}</span>
            <i style={{ width: `${(100 * spent) / most}%` }} />
          </li>
        ))}
      </ul>
      {shares.length === 0 && <p class="muted">Nothing settled in this period.</p>}
      {shares.length > TOP && (
        <button type="button" class="quiet" onClick={() => setAll(!all)}>
          {all ? "Show fewer" : `Show ${shares.length - TOP} more`}
        </button>
      )}
    </section>
  )
}

const Exposure = () => {
  const { value, error } = useLoad(() => call("GET /v1/admin/exposure", { query: { hours: 24 } }), "", 30_000)
  const ceiling = value?.ceiling ?? null
  return (
    <section class={`card stat exposure ${value && ceiling === null ? "unbounded" : ""}`} aria-label="Without you">
      <h2>Without you</h2>
      {error ? (
        <small class="error">{error}</small>
      ) : (
        value && (
          <>
            <p>
              {/* Rounded up: a bound must not read lower than it is. */}
              <strong>
                {ceiling === null
                  ? "No ceiling"
                  : `At most ${roughUsd(Math.ceil(Math.round(ceiling * 1e6) / 1e4) / 100)}`}
              </strong>{" "}
              <span class="horizon">{ceiling === null && "on spending "}by this time tomorrow</span>
            </p>
            {ceiling === null ? (
              <small class="muted">
                {value.unbounded_because}{" "}
                <Only may="configure">
                  <a href="#/budgets">Set a budget</a>
                </Only>
              </small>
            ) : (
              <details>
                <summary>What this assumes</summary>
                <ul>
                  {value.assumes.map((line) => (
                    <li key={line}>{line}</li>
                  ))}
                </ul>
              </details>
            )}
          </>
        )
      )}
    </section>
  )
}

const read = async (days: number) => {
  const [summary, budgets, latest] = await Promise.all([
    call("GET /v1/admin/summary", { query: { days } }),
    allBudgets(),
    call("GET /v1/admin/spends", { query: { limit: 1 } }),
  ])
  return { summary, budgets, started: latest.data.length > 0 }
}

export const Overview = () => {
  const { choices, choose } = useAddress()
  const days = PERIODS.find((each) => String(each) === choices.days) ?? 30
  const { frozen, pending } = useWorkspace()
  const keyName = useKeyName()
  const [configures, readsAll] = [useMay("configure"), useMay("read_all")]
  const waiting = pending.value?.filter(({ beyond_you }) => !beyond_you).length ?? 0
  return (
    <>
      <Heading title="Overview" lead="Where the money went, and what is left.">
        <select aria-label="Period" value={days} onChange={(event) => choose("days", event.currentTarget.value)}>
          {PERIODS.map((choice) => (
            <option key={choice} value={choice}>
              Last {choice} days
            </option>
          ))}
        </select>
        {!frozen && configures && <FreezeButton />}
      </Heading>
      {waiting > 0 && (
        <a class="notice warn spread" href="#/inbox">
          <b>{count(waiting, "request")} waiting for you</b> <span>Review →</span>
        </a>
      )}
      <Await loaded={useLoad(() => read(days), String(days), 30_000)}>
        {({ summary, budgets, started }) => (
          <>
            {summary.model_calls_unlimited && (
              <p class="notice warn spread">
                <span>
                  <b>Model calls have no budget.</b> Calls through the LLM proxy are unlimited until a budget that
                  blocks or asks covers them.
                </span>
                {configures && <a href="#/budgets">Set one</a>}
              </p>
            )}
            <div class={readsAll ? "stats" : "stats two"}>
              <section class="card stat" aria-label="Spent">
                <h2>Spent</h2>
                <strong>{roughUsd(summary.spent)}</strong>
                <small class="muted">
                  {count(summary.spends, "spend")} in {days} days
                </small>
              </section>
              <section class="card stat" aria-label="Estimated">
                <h2>Of that, estimated</h2>
                <strong>{roughUsd(summary.estimated)}</strong>
                <small class="muted">Spends with no final cost</small>
              </section>
              {readsAll && <Exposure />}
            </div>
            {started || !configures ? (
              <Chart summary={summary} days={days} />
            ) : (
              <FirstSteps hasBudget={budgets.length > 0} />
            )}
            {budgets.length > 0 && (
              <section class="card stack" aria-label="Budgets">
                <div class="spread">
                  <h2>Budgets</h2>
                  <a href="#/budgets">{configures ? "Manage" : "See all"}</a>
                </div>
                <div class="budget-grid">
                  {budgets.map((budget) => (
                    <BudgetBar key={budget.id} line={budget} />
                  ))}
                </div>
              </section>
            )}
            {started && (
              <div class="thirds">
                <Shares title="By key" shares={summary.by_key} nameOf={keyName} />
                <Shares title="By merchant" shares={summary.by_merchant} nameOf={(name) => name || "No merchant"} />
                <Shares title="By model or category" shares={summary.by_model} nameOf={String} />
              </div>
            )}
          </>
        )}
      </Await>
    </>
  )
}
