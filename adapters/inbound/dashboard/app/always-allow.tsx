import { typedDollars, usd } from "../dollars.ts"
import { call, type ReasonCode } from "./api.ts"
import { Ask } from "./ask.tsx"
import { Field, Tick } from "./field.tsx"
import type { Values } from "./form.tsx"
import { Said } from "./layout.tsx"
import { useLoad } from "./load.ts"
import { useKeyName, useWorkspace } from "./workspace.ts"

/** The verdicts that an approve rule can change. The last needs `skip_allowance`. */
const LIFTED: ReadonlyArray<ReasonCode> = ["low_score", "needs_review", "unattended_limit"]

const REMEDIES: Partial<Record<ReasonCode, readonly [href: string, text: string]>> = {
  frozen: ["#/keys", "No rule lifts a freeze. Check the keys"],
  rule_block: ["#/policy", "A block rule beats any allow rule. Edit the policy"],
  rule_ask: ["#/policy", "An ask rule beats any allow rule. Edit the policy"],
  over_budget: ["#/budgets", "No rule lifts a budget. See the budgets"],
  over_soft_budget: ["#/budgets", "No rule lifts a budget. See the budgets"],
}

interface Props {
  readonly merchant: string | null
  readonly amount: number
  readonly keyId: string
  readonly codes: ReadonlyArray<ReasonCode>
  /** Approves the request at hand, which a rule alone would leave waiting. */
  readonly approve?: () => Promise<unknown>
}

const Allowance = ({ amount, needed }: { amount: number; needed: boolean }) => {
  const limit = useLoad(() => call("GET /v1/admin/policy")).value?.unattended_daily_limit
  if (limit === null) return null
  const size = limit === undefined ? "" : ` of ${usd(limit)}`
  return (
    <>
      {(needed || amount > (limit ?? amount)) && (
        <p class="notice warn">
          {usd(amount)} does not fit the key's daily allowance{size}. Unless the rule skips the allowance, you will
          still be asked.
        </p>
      )}
      <Tick
        name="skip_allowance"
        label={`Skip the daily allowance${size}`}
        hint="Then only your budgets limit how many such spends go through, and an agent can name any merchant it likes."
        ticked={needed}
      />
    </>
  )
}

/** Offers a rule where one would help, and otherwise points at what stands in the way. */
export const AlwaysAllow = ({ merchant, amount, keyId, codes, approve }: Props) => {
  const { announce } = useWorkspace()
  const keyName = useKeyName()
  const remedy = codes.map((code) => REMEDIES[code]).find(Boolean)
  if (remedy)
    return (
      <a class="remedy" href={remedy[0]}>
        {remedy[1]}
      </a>
    )
  if (merchant === null || !codes.some((code) => LIFTED.includes(code))) return null
  const save = async (values: Values) => {
    const upTo = typedDollars(values("amount_up_to"))
    await call("POST /v1/admin/policy/rules", {
      body: {
        name: `Always allow ${merchant}`.slice(0, 120),
        effect: "approve",
        merchant,
        amount_up_to: upTo,
        key_id: values("this_key") ? keyId : undefined,
        skip_allowance: values("skip_allowance") ? true : undefined,
      },
    })
    announce(`Rule saved: allow ${merchant} up to ${usd(Number(upTo))}.`)
    await approve?.()
  }
  return (
    <Ask
      opener={`Always allow up to ${usd(amount)}…`}
      look={approve && "quiet"}
      title="Always allow this merchant"
      submit={approve ? `Save and approve ${usd(amount)}` : "Save rule"}
      onSubmit={save}
    >
      <p>
        Spends at{" "}
        <b>
          <Said text={merchant} />
        </b>{" "}
        and its subdomains will pass whatever their score. A freeze, your block and ask rules, and your budgets still
        apply.
      </p>
      <Field name="amount_up_to" label="Up to, for each spend" kind="dollars" value={amount} />
      <Tick name="this_key" label={`Only for the key “${keyName(keyId)}”`} />
      <Allowance amount={amount} needed={codes.includes("unattended_limit")} />
    </Ask>
  )
}
