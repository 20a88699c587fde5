import { useEffect, useState } from "preact/hooks"

const read = (): Readonly<Record<string, string>> =>
  Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, "")))

/**
 * A screen's choices, kept in its address so that reloading, going back and sharing a link keep them.
 * `visit` counts the times that they were replaced whole, when the fields that show them must start afresh.
 */
export const useAddress = () => {
  const [state, setState] = useState({ choices: read(), visit: 0 })
  const follow = () => setState(({ visit }) => ({ choices: read(), visit: visit + 1 }))
  useEffect(() => {
    addEventListener("hashchange", follow)
    return () => removeEventListener("hashchange", follow)
  }, [])
  const write = (choices: Readonly<Record<string, string>>) => {
    const search = new URLSearchParams(Object.entries(choices).filter(([, value]) => value !== "")).toString()
    history.replaceState(null, "", `${location.hash.split("?")[0] || "#/"}${search && `?${search}`}`)
  }
  return {
    ...state,
    choose: (name: string, value: string) => {
      write({ ...read(), [name]: value.trim() })
      setState(({ visit }) => ({ choices: read(), visit }))
    },
    clear: () => {
      write({})
      follow()
    },
  }
}
