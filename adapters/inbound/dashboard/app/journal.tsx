import { usd } from "../dollars.ts"
import { AgentWords, requestFacts } from "./agent-words.tsx"
import { AlwaysAllow } from "./always-allow.tsx"
import { call, type Decision, type Entry } from "./api.ts"
import { Await, Badge, Empty, Facts, Heading, Pager, Said } from "./layout.tsx"
import { usePages } from "./load.ts"
import { Only } from "./only.tsx"
import { deedOf, REASONS, when, wouldHave } from "./words.ts"

const VERDICTS = {
  approve: <Badge tone="good">approved</Badge>,
  ask_human: <Badge tone="warn">asked</Badge>,
  block: <Badge tone="bad">blocked</Badge>,
}

const amountOf = ({ request }: Decision) => (request.amount_unknown ? "An unknown amount" : usd(request.amount))

const Row = ({ entry: { at, actor, type, summary, sequence, decision, detail } }: { entry: Entry }) => (
  <details>
    <summary class="row entry">
      <span class="state">{decision ? VERDICTS[decision.verdict] : <Badge>{type.replace(/s?\..*/, "")}</Badge>}</span>
      <span class="grow">
        <b>
          <Said text={decision ? `${amountOf(decision)} ${deedOf(decision)}` : summary} />
        </b>
        <small class="muted">
          {[actor.label ?? actor.id, ...(decision?.reason_codes.map((code) => REASONS[code]) ?? [])].join(" · ")}
        </small>
      </span>
      <time dateTime={at}>{when(at)}</time>
    </summary>
    {decision ? (
      <div class="opened evidence">
        <div class="stack">
          <Facts
            facts={{
              Entry: sequence,
              Score: `${decision.score} of 100`,
              PayCheck: decision.merchant_verdict,
              Spend: decision.spend_id,
              Approval: decision.action_id,
              "Would have": wouldHave(decision.would_have),
            }}
          />
          <div class="buttons">
            {decision.verdict === "block" && (
              <Only may="configure">
                <AlwaysAllow
                  merchant={decision.merchant}
                  request={decision.request}
                  keyId={actor.id}
                  codes={decision.reason_codes}
                />
              </Only>
            )}
          </div>
        </div>
        <AgentWords
          quote={decision.request.purpose}
          args={decision.request.tool?.arguments}
          facts={requestFacts(decision.request)}
        />
      </div>
    ) : (
      <div class="opened">
        <Facts facts={{ entry: sequence, ...detail }} />
      </div>
    )}
  </details>
)

export const Journal = () => {
  const pages = usePages((cursor) => call("GET /v1/admin/audit", { query: { cursor } }))
  return (
    <>
      <Heading title="Journal" lead="Every verdict and every change, blocked spends included." />
      <Await loaded={pages}>
        {({ data }) =>
          data.length > 0 ? (
            <div class="card rows">
              {data.map((entry) => (
                <Row key={entry.id} entry={entry} />
              ))}
            </div>
          ) : (
            <Empty icon="journal" title="Nothing has happened yet">
              <Only may="configure">
                <a class="button primary" href="#/keys">
                  Make a key for an agent
                </a>
              </Only>
            </Empty>
          )
        }
      </Await>
      <Pager pages={pages} />
    </>
  )
}
