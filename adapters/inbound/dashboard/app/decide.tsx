import { useState } from "preact/hooks"
import type { Call, SpendGateError } from "../../../sdk/client/call.ts"
import { typedDollars, usd } from "../dollars.ts"
import { AlwaysAllow } from "./always-allow.tsx"
import type { Action } from "./api.ts"
import { Ask } from "./ask.tsx"
import { useAttempt } from "./attempt.ts"
import { Field, Tick } from "./field.tsx"
import { Icon } from "./icon.tsx"
import { Badge, Problem } from "./layout.tsx"
import { titleOf } from "./request-card.tsx"
import { SteadyButton } from "./steady.tsx"
import { useWorkspace } from "./workspace.ts"

const CLOSED = "This request is no longer waiting: it was answered elsewhere, or has expired."

interface Props {
  readonly action: Action
  readonly waiting: boolean
  readonly onClear: () => void
}

/** A request's buttons, and then what became of it. */
export const Decide = ({ action, waiting, onClear }: Props) => {
  const { id, amount, spend, increase } = action
  const { announce } = useWorkspace()
  const { busy, error, attempt } = useAttempt()
  const [answer, setAnswer] = useState<"Approved" | "Rejected" | null>(null)
  const answered = async (sending: Promise<Action>) => {
    const decided = await sending.catch((failure: SpendGateError) => {
      if (failure.status === 409) announce(`Your answer was not taken. ${failure.message}`)
      throw failure
    })
    const word = decided.status === "rejected" ? "Rejected" : "Approved"
    const granted = decided.increase?.granted
    setAnswer(word)
    announce(granted ? `Granted ${usd(granted)} more budget.` : `${word} ${titleOf(action)}.`)
    return decided
  }
  const approve = (call: Call, body: { amount?: string; permanent?: boolean } = {}) =>
    answered(call("POST /v1/admin/actions/:id/approve", { id, body }))
  const lapse = Date.parse(action.expires_at) <= Date.now() ? "Expired" : "Already answered"
  const outcome = answer ?? (waiting || busy ? null : lapse)
  const news = { steady: true, notice: waiting ? undefined : CLOSED, gone: CLOSED }
  return (
    <>
      <Problem message={outcome === null ? error : undefined} />
      <div class="buttons decide">
        <SteadyButton look="primary" busy={busy || outcome !== null} onClick={() => attempt(approve)}>
          <Icon name="check" /> Approve{amount !== null && ` ${usd(amount)}`}
        </SteadyButton>
        <Ask
          {...news}
          opener="Reject"
          title={`Reject ${titleOf(action)}?`}
          submit="Reject"
          danger
          onSubmit={(values, { call }) =>
            answered(call("POST /v1/admin/actions/:id/reject", { id, body: { reason: values("reason") || undefined } }))
          }
        >
          <Field name="reason" label="Reason" hint="Optional. The agent is told." />
        </Ask>
        {increase && (
          <Ask
            {...news}
            opener="Grant another amount…"
            look="quiet"
            title={`Grant ${action.key_label ?? action.key_id} another amount`}
            submit="Grant"
            onSubmit={(values, { call }) =>
              approve(call, { amount: typedDollars(values("amount")), permanent: values("permanent") !== "" })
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
              hint="For every period. If the budget counts each customer or key apart, only this one is raised."
            />
          </Ask>
        )}
        {spend && (
          <AlwaysAllow
            {...news}
            merchant={spend.merchant}
            request={spend.request}
            keyId={action.key_id}
            codes={spend.reason_codes}
            allow={(call, rule) => answered(call("POST /v1/admin/actions/:id/allow", { id, body: { rule } }))}
          />
        )}
        {outcome && (
          <div class="outcome spread" role="status">
            <Badge tone={outcome === "Approved" ? "good" : outcome === "Rejected" ? "bad" : "plain"}>{outcome}</Badge>
            <SteadyButton look="quiet" onClick={onClear}>
              Clear answered
            </SteadyButton>
          </div>
        )}
      </div>
    </>
  )
}
