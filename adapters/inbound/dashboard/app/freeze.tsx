import { call } from "./api.ts"
import { Ask } from "./ask.tsx"
import { Icon } from "./icon.tsx"
import { useWorkspace } from "./workspace.ts"

const setFrozen = (frozen: boolean) => () => call("PUT /v1/admin/freeze", { body: { frozen } })

export const FreezeButton = () =>
  useWorkspace().frozen ? (
    <Ask steady opener="Unfreeze" title="Let agents spend again?" submit="Unfreeze" onSubmit={setFrozen(false)}>
      <p>Your budgets and policy apply as before. Keys that you froze one by one stay frozen.</p>
    </Ask>
  ) : (
    <Ask
      opener={
        <>
          <Icon name="freeze" /> Freeze
        </>
      }
      title="Freeze all spending?"
      submit="Freeze everything"
      danger
      onSubmit={setFrozen(true)}
    >
      <p>
        Every new spend of every key is blocked until you unfreeze. Holds that are already open can still be settled.
      </p>
    </Ask>
  )
