import { createContext } from "preact"
import { useContext } from "preact/hooks"
import type { Deed } from "../../../../core/access/authority.ts"
import type { Session } from "../routes.ts"
import type { Action, Key } from "./api.ts"
import type { Loaded } from "./load.ts"

/** What every screen shares. */
export interface Workspace {
  readonly session: Session
  readonly keys: Loaded<ReadonlyArray<Key>>
  /** Oldest first. */
  readonly pending: Loaded<ReadonlyArray<Action>>
  readonly frozen: boolean
  /** Confirms that something was done. */
  readonly announce: (message: string) => void
}

export const WorkspaceContext = createContext<Workspace>({
  session: { key_id: "", label: null, role: "viewer", tags: {}, max_amount: null, may: [] },
  keys: {},
  pending: {},
  frozen: false,
  announce: () => {},
})

export const useWorkspace = () => useContext(WorkspaceContext)

/** The server says what the person may do, so that no rule about roles lives here. */
export const useMay = (deed: Deed) => useWorkspace().session.may.includes(deed)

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
