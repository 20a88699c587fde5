import { usd } from "../dollars.ts"
import { type Action, call } from "./api.ts"
import { Await, Badge, Empty, Heading, Said, type Tone } from "./layout.tsx"
import { useLoad } from "./load.ts"
import { RequestCard, titleOf } from "./request-card.tsx"
import { when } from "./words.ts"
import { useWorkspace } from "./workspace.ts"

const TONES: Partial<Record<Action["status"], Tone>> = {
  approved: "good",
  executing: "good",
  executed: "good",
  rejected: "bad",
  failed: "bad",
}

const noteOn = ({ key_label, decided_at, created_at, decided_by, increase, rejection_reason }: Action) =>
  [
    key_label,
    when(decided_at ?? created_at),
    decided_by && `by ${decided_by}`,
    increase?.granted && `granted ${usd(increase.granted)}`,
    rejection_reason,
  ]
    .filter(Boolean)
    .join(" · ")

const Earlier = () => {
  const { value } = useLoad(() => call("GET /v1/admin/actions", { query: { limit: 30 } }))
  const closed = value?.data.filter(({ status }) => status !== "pending").slice(0, 10) ?? []
  return closed.length === 0 ? null : (
    <section class="stack" aria-label="Earlier requests">
      <h2>Earlier</h2>
      <ul class="card rows">
        {closed.map((action) => (
          <li key={action.id} class="row">
            <span class="grow">
              <b>
                <Said text={titleOf(action)} />
              </b>
              <small class="muted">{noteOn(action)}</small>
            </span>
            <Badge tone={TONES[action.status]}>{action.status}</Badge>
          </li>
        ))}
      </ul>
    </section>
  )
}

export const Inbox = () => (
  <>
    <Heading title="Inbox" lead="What your agents are waiting on, oldest first." />
    <Await loaded={useWorkspace().pending}>
      {(actions) =>
        actions.length === 0 ? (
          <Empty icon="check" title="Nothing is waiting for you">
            <p class="muted">When an agent needs a yes, its request appears here by itself.</p>
          </Empty>
        ) : (
          actions.map((action, position) => <RequestCard key={action.id} action={action} position={position} />)
        )
      }
    </Await>
    <Earlier />
  </>
)
