import * as Effect from "effect/Effect"
import * as Encoding from "effect/Encoding"

const utf8 = new TextEncoder()

const hex = (bytes: ArrayBuffer) => Encoding.encodeHex(new Uint8Array(bytes))

export const sha256 = (text: string): Effect.Effect<string> =>
  Effect.promise(() => crypto.subtle.digest("SHA-256", utf8.encode(text)).then(hex))

export const hmac = (secret: string, text: string): Effect.Effect<string> =>
  Effect.promise(async () => {
    const key = await crypto.subtle.importKey("raw", utf8.encode(secret), { name: "HMAC", hash: "SHA-256" }, false, [
      "sign",
    ])
    return hex(await crypto.subtle.sign("HMAC", key, utf8.encode(text)))
  })

/** Compares digests, so the time taken says nothing about the secret. */
export const sameSecret = (a: string, b: string): Effect.Effect<boolean> =>
  Effect.zipWith(sha256(a), sha256(b), (first, second) => first === second)

export const randomHex = (digits: number): string =>
  Encoding.encodeHex(crypto.getRandomValues(new Uint8Array(digits / 2)))

const sorted = (_: string, value: unknown) =>
  typeof value === "object" && value !== null && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value

/** The same for values that differ only in the order of their keys. */
export const canonicalJson = (value: unknown): string => JSON.stringify(value, sorted)

export const digestOf = (value: unknown): Effect.Effect<string> => sha256(canonicalJson(value))
