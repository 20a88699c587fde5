import { createContext } from "preact"
import { useContext } from "preact/hooks"
import type { Action, Key } from "./api.ts"
import type { Loaded } from "./load.ts"

/** What every screen shares. */
export interface Workspace {
  readonly ownKeyId: string
  readonly keys: Loaded<ReadonlyArray<Key>>
  /** Oldest first. */
  readonly pending: Loaded<ReadonlyArray<Action>>
  readonly frozen: boolean
  /** Confirms that something was done. */
  readonly announce: (message: string) => void
}

export const WorkspaceContext = createContext<Workspace>({
  ownKeyId: "",
  keys: {},
  pending: {},
  frozen: false,
  announce: () => {},
})

export const useWorkspace = () => useContext(WorkspaceContext)

export const useKeyName = () => {
  const { keys } = useWorkspace()
  return (id: string) => keys.value?.find((key) => key.id === id)?.label ?? id
}

/** Agent keys by id, as choices. */
export const useAgentChoices = (withRevoked = false): Readonly<Record<string, string>> =>
  Object.fromEntries(
    (useWorkspace().keys.value ?? [])
      .filter(({ role, revoked_at }) => role === "agent" && (withRevoked || revoked_at === null))
      .map(({ id, label }) => [id, label ?? id]),
  )
