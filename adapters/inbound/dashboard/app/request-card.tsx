import { useLayoutEffect, useRef, useState } from "preact/hooks"
import type { SpendGateError } from "../../../sdk/client/call.ts"
import { typedDollars, usd } from "../dollars.ts"
import { AgentWords, requestFacts } from "./agent-words.tsx"
import { AlwaysAllow } from "./always-allow.tsx"
import { type Action, call } from "./api.ts"
import { BudgetBar } from "./budget-bar.tsx"
import { Ask, Field, Tick, useAttempt } from "./form.tsx"
import { Icon } from "./icon.tsx"
import { Badge, Problem, Said } from "./layout.tsx"
import { REASONS, timeUntil } from "./words.ts"
import { useWorkspace } from "./workspace.ts"

type Asked = NonNullable<Action["spend"]>

const PENALTIES = {
  amount: "Amount",
  merchant: "Merchant",
  category: "Category",
  currency: "Currency",
  hints_up: "Risk hints",
}

const KINDS = { spend: "Spend", budget_increase: "Budget increase", proposal: "Proposal" }

const Score = ({ spend: { score, penalties, reasons, reason_codes: codes } }: { spend: Asked }) => (
  <div class="why">
    <div class="score">
      <b>{score}</b>
      <small>of 100</small>
    </div>
    <div>
      <b>{codes.map((code) => REASONS[code]).join(". ")}.</b>
      <ul class="chips" aria-label="Penalties">
        {Object.entries(PENALTIES).map(([name, label]) => {
          const points = penalties[name as keyof typeof PENALTIES]
          return (
            points > 0 && (
              <li key={name}>
                {label} <b>−{points}</b>
              </li>
            )
          )
        })}
      </ul>
      <details>
        <summary>All reasons</summary>
        <ul>
          {reasons.map((reason) => (
            <li key={reason}>
              <Said text={reason} />
            </li>
          ))}
        </ul>
      </details>
    </div>
  </div>
)

/** True just after the card has moved up the list, when a tap was probably meant for the card that was there. */
const useJustMoved = (position: number) => {
  const [moved, setMoved] = useState(false)
  const first = useRef(true)
  useLayoutEffect(() => {
    setMoved(!first.current)
    first.current = false
    const timer = setTimeout(() => setMoved(false), 800)
    return () => clearTimeout(timer)
  }, [position])
  return moved
}

export const titleOf = ({ amount, spend, increase, agent_words: words }: Action): string => {
  if (amount === null) return words.type
  return increase ? `${usd(amount)} more budget` : `${usd(amount)} at ${spend?.merchant ?? "no named merchant"}`
}

export const RequestCard = ({ action, position }: { action: Action; position: number }) => {
  const { id, amount, spend, increase, budgets, agent_words: words } = action
  const { announce } = useWorkspace()

  const { busy, error, attempt } = useAttempt()
  const moved = useJustMoved(position)
  // If someone else decided first, the card leaves the list and takes its error with it.
  const unsuccessful = (failure: SpendGateError): never => {
    if (failure.status === 409) announce(`Your answer was not taken. ${failure.message}`)
    throw failure
  }
  const approve = async (body: { amount?: string; permanent?: boolean } = {}) => {
    const granted = (await call("POST /v1/admin/actions/:id/approve", { id, body }).catch(unsuccessful)).increase
      ?.granted
    announce(granted ? `Granted ${usd(granted)} more budget.` : `Approved ${titleOf(action)}.`)
  }
  const reject = async (reason: string) => {
    await call("POST /v1/admin/actions/:id/reject", { id, body: { reason: reason || undefined } }).catch(unsuccessful)
    announce(`Rejected ${titleOf(action)}.`)
  }
  const [line] = budgets
  const overStrict =
    spend && budgets.some(({ policy, remaining }) => policy === "strict_block" && (amount ?? 0) > remaining)
  const subject = spend ? `at ${spend.merchant ?? "no named merchant"}` : increase ? "more budget" : ""
  return (
    <article class="card request">
      <div class="spread">
        <span class="muted">
          <Badge tone="warn">{KINDS[action.kind]}</Badge> from <b>{action.key_label ?? action.key_id}</b>
        </span>
        <time class="muted" dateTime={action.expires_at}>
          {timeUntil(action.expires_at)} left
        </time>
      </div>
      <h2>
        {amount === null ? <Said text={words.type} /> : <span class="amount">{usd(amount)}</span>}{" "}
        <Said text={subject} />
      </h2>
      <div class="evidence">
        <div class="stack">
          {spend && <Score spend={spend} />}
          {action.kind === "proposal" && (
            <p class="muted">The agent asks before it acts. Approving holds no money and raises no budget.</p>
          )}
          {budgets.map((each) => (
            <BudgetBar key={each.id} line={each} {...{ [increase ? "raising" : "spending"]: amount }} />
          ))}
          {spend && !line && <p class="muted">No budget covers this spend.</p>}
          {increase &&
            (line ? (
              <p class="muted">
                {line.resets_at
                  ? `The increase lasts until the budget resets, in ${timeUntil(line.resets_at)}.`
                  : "This budget never resets."}
              </p>
            ) : (
              <p class="notice warn">This budget has been deleted.</p>
            ))}
          {overStrict && (
            <p class="notice warn">
              This no longer fits a strict budget, so it will be blocked even if you approve it.
            </p>
          )}
        </div>
        <AgentWords
          quote={words.summary}
          facts={
            spend
              ? requestFacts(spend.request)
              : { Agent: words.agent_id, ...(!increase && { Payload: words.payload, Metadata: words.metadata }) }
          }
        />
      </div>
      <Problem message={error} />
      <div class="buttons decide">
        <button type="button" class="primary" disabled={busy || moved} onClick={() => attempt(approve)}>
          <Icon name="check" /> Approve{amount !== null && ` ${usd(amount)}`}
        </button>
        <Ask
          opener="Reject"
          title={`Reject ${titleOf(action)}?`}
          submit="Reject"
          danger
          onSubmit={(values) => reject(values("reason"))}
        >
          <Field name="reason" label="Reason" hint="Optional. The agent is told." />
        </Ask>
        {increase && (
          <Ask
            opener="Grant another amount…"
            look="quiet"
            title="Grant another amount"
            submit="Grant"
            onSubmit={(values) =>
              approve({ amount: typedDollars(values("amount")), permanent: values("permanent") !== "" })
            }
          >
            <Field
              name="amount"
              label="Raise the budget by"
              kind="dollars"
              value={amount}
              hint="The agent is told what you granted."
            />
            <Tick
              name="permanent"
              label="Raise the limit for good"
              hint="For every period, and for everything that this budget covers."
            />
          </Ask>
        )}
        {spend && amount !== null && (
          <AlwaysAllow
            merchant={spend.merchant}
            amount={amount}
            keyId={action.key_id}
            codes={spend.reason_codes}
            approve={approve}
          />
        )}
      </div>
    </article>
  )
}
