import * as Effect from "effect/Effect"
import { bytesToString, sha256, stringToBytes } from "viem"
import { digestOf } from "../../../core/ledger/digest.ts"
import { nestsWithin } from "../../../ports/model/fields.ts"
import type { Settings } from "./options.ts"
import type { SignedOffer } from "./sign-offer.ts"
import { jsonIn, toolCallIn } from "./tool-call.ts"

/** A payment, and the form in which its seller asked for it. */
export interface Tender extends SignedOffer {
  readonly inBand: boolean
}

/** Each time that a form is sent, its parts get a new random boundary. */
const partsOf = (bytes: Uint8Array, contentType: string | null): Array<Uint8Array> => {
  const boundary = /^multipart\/.*;\s*boundary="?([ -!#-:<-~]+)/i.exec(contentType ?? "")?.[1]
  if (boundary === undefined) return [bytes]
  const mark = stringToBytes(`--${boundary.trim()}`)
  const parts = []
  let start = 0
  for (let at = 0; at <= bytes.length - mark.length; at++) {
    if (bytes[at] !== mark[0] || !mark.every((byte, index) => bytes[at + index] === byte)) continue
    parts.push(bytes.subarray(start, at))
    start = at + mark.length
    at = start - 1
  }
  return [...parts, bytes.subarray(start)]
}

const BRACE = "{".charCodeAt(0)

/** A request that can be sent more than once. */
export const repeatable = async (settings: Settings, input: string | URL | Request, init?: RequestInit) => {
  const request = new Request(input, init)
  const { url, method, redirect } = request
  const bytes = new Uint8Array(await request.arrayBuffer())
  // Node 20 cannot follow a 307 with a body given as bytes.
  const body = request.body === null ? undefined : new Blob([bytes])
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined)
  const json = bytes.subarray(0, 100).includes(BRACE) ? jsonIn(bytesToString(bytes)) : undefined
  const toolCall = toolCallIn(json)
  return {
    url,
    signal,
    isToolCall: toolCall !== null,
    alreadyPays: request.headers.has("payment-signature") || request.headers.has("x-payment") || toolCall?.alreadyPays,
    /** The same for two requests that ask for the same thing, though their bytes may differ. */
    identity: () => {
      const asked =
        json !== undefined && nestsWithin(json, 100)
          ? { json: toolCall?.params ?? json }
          : partsOf(bytes, request.headers.get("content-type")).map((part) => sha256(part))
      return Effect.runPromise(digestOf([method, url.split("#")[0], asked]))
    },
    send: (tender?: Tender) => {
      const paid = tender?.inBand ? toolCall?.paidWith(tender.payload) : undefined
      const headers = new Headers([
        ...request.headers,
        ...Object.entries((paid === undefined && tender?.headers) || {}),
      ])
      if (paid !== undefined) headers.delete("content-length")
      return settings.fetch(url, { ...init, method, headers, body: paid ?? body, redirect, signal })
    },
  }
}

export type Repeatable = Awaited<ReturnType<typeof repeatable>>
