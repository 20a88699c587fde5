import { call, type Key, rewrite } from "./api.ts"
import { Ask } from "./ask.tsx"
import { useAttempt } from "./attempt.ts"
import { useDialogs } from "./dialog.tsx"
import { Field } from "./field.tsx"
import type { Saving, Values } from "./form.tsx"
import { Icon } from "./icon.tsx"
import { IssuedKey } from "./issued-key.tsx"
import { Await, Badge, Empty, Heading } from "./layout.tsx"
import { SteadyButton } from "./steady.tsx"
import { WayBack } from "./way-back.tsx"
import { tagsText, when } from "./words.ts"
import { useWorkspace } from "./workspace.ts"

const tagsIn = (text: string) => {
  const pairs = text
    .split(",")
    .filter((pair) => pair.trim() !== "")
    .map((pair) => {
      const [, name, value = ""] = /^([^=]+)=(.*)$/.exec(pair) ?? []
      if (name === undefined) throw new Error("tags: must be name=value pairs, with commas between them")
      return [name.trim(), value.trim()] as const
    })
  if (new Map(pairs).size < pairs.length) throw new Error("tags: must name each tag only once")
  return Object.fromEntries(pairs)
}

const LockOut = ({ id }: { id: string }) => {
  const { ownKeyId, keys } = useWorkspace()
  if (id !== ownKeyId) return null
  return keys.value?.some((key) => key.role === "owner" && key.revoked_at === null && key.id !== id) ? (
    <p class="notice warn">You are signed in with this key, and will need another owner key to sign in again.</p>
  ) : (
    <div class="notice bad form">
      <b>This is the last owner key, and revoking it signs you out. Make another first, or get back in like this:</b>
      <WayBack />
    </div>
  )
}

const Row = ({ apiKey }: { apiKey: Key }) => {
  const { id, label, role, frozen, revoked_at: revokedAt } = apiKey
  const { busy, error, attempt } = useAttempt()
  // With no `If-Match`: stopping a key must not wait on someone else's edit to it.
  const freeze = () => call("PATCH /v1/admin/keys/:id", { id, body: { frozen: true } })
  const edit = (change: (current: Key) => { frozen?: boolean; label?: string }) =>
    rewrite(
      (call) => call("GET /v1/admin/keys/:id", { id }),
      (current, call) => call("PATCH /v1/admin/keys/:id", { id, body: change(current) }),
    )
  const rename = (values: Values, { unchanged }: Saving) =>
    edit((current) => {
      unchanged({ label: current.label ?? "" })
      return { label: values("label") }
    })
  const notes = [
    apiKey.user,
    tagsText(apiKey.tags),
    revokedAt ? `revoked ${when(revokedAt)}` : `made ${when(apiKey.created_at)}`,
  ]
  return (
    <li class={`row key ${revokedAt ? "revoked" : ""}`}>
      <span class="grow">
        <span>
          <b>{label}</b> <Badge tone={role === "owner" ? "warn" : "plain"}>{role}</Badge>{" "}
          {(revokedAt || frozen) && <Badge tone="bad">{revokedAt ? "revoked" : "frozen"}</Badge>}
        </span>
        <small class="muted">
          <code>{apiKey.prefix}…</code> · {notes.filter(Boolean).join(" · ")}
        </small>
        {error && (
          <small class="error" role="alert">
            {error}
          </small>
        )}
      </span>
      {!revokedAt && (
        <div class="buttons">
          {role === "agent" &&
            (frozen ? (
              <Ask
                steady
                opener="Unfreeze"
                look="quiet switch"
                title={`Let “${label}” spend again?`}
                submit="Unfreeze"
                onSubmit={() => edit(() => ({ frozen: false }))}
              >
                <p>Its budgets and your policy apply as before.</p>
              </Ask>
            ) : (
              <SteadyButton look="quiet switch" busy={busy} onClick={() => attempt(freeze)}>
                Freeze
              </SteadyButton>
            ))}
          <Ask
            opener="Rename"
            look="quiet"
            title="Rename this key"
            submit="Save"
            texts={{ label: label ?? "" }}
            onSubmit={rename}
          >
            <Field name="label" label="Name" hint={`Its id is ${id}.`} />
          </Ask>
          <Ask
            opener="Revoke"
            look="quiet risky"
            title={`Revoke “${label}”?`}
            submit="Revoke for good"
            danger
            onSubmit={() => call("DELETE /v1/admin/keys/:id", { id })}
          >
            <p>It stops working from its next request. This cannot be undone.</p>
            <LockOut id={id} />
          </Ask>
        </div>
      )}
    </li>
  )
}

export const Keys = () => {
  const dialogs = useDialogs()
  const create = async (values: Values, { call }: Saving) => {
    const body = {
      label: values("label"),
      role: values("role"),
      user: values("user") || null,
      tags: tagsIn(values("tags")),
    }
    const issued = await call("POST /v1/admin/keys", { body })
    if (!issued.key)
      throw new Error(
        `“${issued.label}” was made the first time, but its secret was lost with the reply. Revoke it, and make another.`,
      )
    dialogs.open((close) => <IssuedKey issued={issued} onClose={close} />)
  }
  return (
    <>
      <Heading title="Keys" lead="Agent keys spend. Owner keys decide, and cannot spend.">
        <Ask
          opener={
            <>
              <Icon name="plus" /> New key
            </>
          }
          look="primary"
          title="New key"
          submit="Create key"
          onSubmit={create}
        >
          <div class="pair">
            <Field name="label" label="Name" placeholder="research agent" />
            <Field name="role" label="Role" choices={{ agent: "Agent", owner: "Owner" }} value="agent" />
          </div>
          <Field name="user" label="User" hint="Optional. The key's spends count against this user's budgets." />
          <Field
            name="tags"
            label="Tags"
            placeholder="team=research, env=prod"
            hint="Optional. Fixed on every spend of the key."
          />
        </Ask>
      </Heading>
      <Await loaded={useWorkspace().keys}>
        {(keys) =>
          keys.length > 0 ? (
            <ul class="card rows">
              {keys
                .toSorted((a, b) => Number(a.revoked_at !== null) - Number(b.revoked_at !== null))
                .map((key) => (
                  <Row key={key.id} apiKey={key} />
                ))}
            </ul>
          ) : (
            <Empty icon="keys" title="No keys yet">
              <p class="muted">Give each agent a key of its own, so that you can budget, freeze and revoke it alone.</p>
            </Empty>
          )
        }
      </Await>
    </>
  )
}
