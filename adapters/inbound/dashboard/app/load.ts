import { useEffect, useState } from "preact/hooks"
import { events, type Page } from "./api.ts"

export interface Loaded<A> {
  readonly value?: A
  /** The last attempt's failure. An earlier value is kept beside it. */
  readonly error?: string
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error))

/**
 * Reads now, after each write, on returning to the tab, and `everyMs` after each answer (less often out of view).
 * `subject` stands for all that `read` depends on.
 */
export const useLoad = <A>(read: () => Promise<A>, subject = "", everyMs = 15_000): Loaded<A> => {
  const [state, setState] = useState<Loaded<A> & { subject?: string }>({})
  useEffect(() => {
    let latest = 0
    let timer: number | undefined
    const load = async () => {
      const turn = ++latest
      clearTimeout(timer)
      const outcome = await read().then(
        (value) => ({ value, error: undefined }),
        (error) => ({ error: messageOf(error) }),
      )
      // A slow answer must not bring back what a later one has removed.
      if (turn !== latest) return
      setState((before) => ({ ...(before.subject === subject && before), ...outcome, subject }))
      timer = window.setTimeout(load, document.hidden ? Math.max(60_000, everyMs * 10) : everyMs)
    }
    const onReturn = () => document.hidden || load()
    load()
    events.addEventListener("changed", load)
    document.addEventListener("visibilitychange", onReturn)
    return () => {
      latest++
      clearTimeout(timer)
      events.removeEventListener("changed", load)
      document.removeEventListener("visibilitychange", onReturn)
    }
  }, [subject, everyMs])
  return state.subject === subject ? state : {}
}

export interface Paged<A> extends Loaded<Page<A>> {
  readonly number: number
  readonly newer: (() => void) | undefined
  readonly older: (() => void) | undefined
}

/** One page at a time. A new `subject` starts again from the newest. */
export const usePages = <A>(read: (cursor: string | undefined) => Promise<Page<A>>, subject = ""): Paged<A> => {
  const [trail, setTrail] = useState({ subject, cursors: [] as ReadonlyArray<string> })
  const cursors = trail.subject === subject ? trail.cursors : []
  const loaded = useLoad(() => read(cursors.at(-1)), `${subject} ${cursors.at(-1)}`)
  const next = loaded.value?.cursor
  return {
    ...loaded,
    number: cursors.length + 1,
    newer: cursors.length > 0 ? () => setTrail({ subject, cursors: cursors.slice(0, -1) }) : undefined,
    older: next ? () => setTrail({ subject, cursors: [...cursors, next] }) : undefined,
  }
}
