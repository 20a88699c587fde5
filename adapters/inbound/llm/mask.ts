const MASK = "[masked]"

/** A key that a provider has starred out itself, but for a few characters at each end. */
const STARRED_KEY = /\bsk-[\w-]{0,40}\*{3,400}[\w-]{0,8}/g

/** Hosts that need no key are given a placeholder such as "x", and masking that would garble every reply. */
const SHORTEST_IN_ERRORS = 6
const SHORTEST_IN_OUTPUT = 16

export const maskError = (text: string, key: string): string =>
  (key.length < SHORTEST_IN_ERRORS ? text : text.replaceAll(key, MASK)).replace(STARRED_KEY, MASK)

export const maskOutput = (text: string, key: string): string =>
  key.length < SHORTEST_IN_OUTPUT ? text : text.replaceAll(key, MASK)

/** Masks text that comes in pieces. An end that could begin the key is kept for the next piece; no whole event has one. */
export const pieceMasker = (key: string) => {
  let kept = ""
  return (piece: string, last: boolean): string => {
    const text = maskOutput(kept + piece, key)
    let end = last || key.length < SHORTEST_IN_OUTPUT ? text.length : Math.max(0, text.length - key.length + 1)
    while (end < text.length && !(text[end] === key[0] && key.startsWith(text.slice(end)))) end++
    kept = text.slice(end)
    return text.slice(0, end)
  }
}
