import * as Either from "effect/Either"
import * as Encoding from "effect/Encoding"
import { isRecord } from "../../../ports/model/fields.ts"
import { CODE, type Message, malformed, RpcError } from "./json-rpc.ts"

/** In this revision there is no handshake: each request names its version and capabilities. */
export const STATELESS = "2026-07-28"

const LATEST_HANDSHAKE = "2025-11-25"
/** What a client that names no version is told. */
const DEFAULT = "2025-06-18"
/** Those from before batches were removed. Their clients send no version header. */
const BATCHING = ["2025-03-26", "2024-11-05", "2024-10-07"]
const HANDSHAKE = [LATEST_HANDSHAKE, DEFAULT, ...BATCHING]

export const VERSIONS = [STATELESS, ...HANDSHAKE]

const VERSION_META = "io.modelcontextprotocol/protocolVersion"
const CAPABILITIES_META = "io.modelcontextprotocol/clientCapabilities"

/** The answer to `initialize`. */
export const agreedVersion = (asked: unknown) =>
  asked === undefined ? DEFAULT : (HANDSHAKE.find((version) => version === asked) ?? LATEST_HANDSHAKE)

export const echoedVersion = (header: string | undefined) => VERSIONS.find((each) => each === header) ?? DEFAULT

export const allowsBatches = (header: string | undefined) => header === undefined || BATCHING.includes(header)

export const isStateless = ({ meta }: Message) =>
  meta[VERSION_META] !== undefined && !HANDSHAKE.some((version) => version === meta[VERSION_META])

const unsupported = (asked: string) => {
  const requested = asked.slice(0, 80)
  return new RpcError({
    code: CODE.unsupportedVersion,
    message: `This server does not speak MCP ${requested}. It speaks ${VERSIONS.join(", ")}.`,
    data: { supported: VERSIONS, requested },
    status: 400,
  })
}

const lacking = (key: string, kind: string) => malformed(`params._meta must have ${key}, ${kind}.`, CODE.invalidParams)

/** What is wrong with the `_meta` of a stateless request. */
export const metaProblem = ({ meta }: Message): RpcError | null => {
  const version = meta[VERSION_META]
  if (typeof version !== "string") return lacking(VERSION_META, "a string")
  if (version !== STATELESS) return unsupported(version)
  return isRecord(meta[CAPABILITIES_META]) ? null : lacking(CAPABILITIES_META, "an object")
}

const NAMED_BY = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
])

/** The headers in which a stateless request repeats its body, for proxies to route by. */
const mirrored = ({ method, params, meta }: Message): Array<readonly [string, string]> => {
  const field = NAMED_BY.get(method)
  const name = field && params[field]
  return [
    ["MCP-Protocol-Version", String(meta[VERSION_META])],
    ["Mcp-Method", method],
    ...(typeof name === "string" ? [["Mcp-Name", name] as const] : []),
  ]
}

const WRAPPED = /^=\?base64\?(.*)\?=$/

const wrap = (value: string) =>
  /^[!-~]+$/.test(value) && !WRAPPED.test(value) ? value : `=?base64?${Encoding.encodeBase64(value)}?=`

const unwrap = (value: string | undefined) => {
  const base64 = value?.match(WRAPPED)?.[1]
  return base64 === undefined ? value : Either.getOrUndefined(Encoding.decodeBase64String(base64))
}

export const headersFor = (message: Message): Record<string, string> =>
  isStateless(message)
    ? Object.fromEntries(mirrored(message).map(([name, value]) => [name.toLowerCase(), wrap(value)]))
    : {}

/** What is wrong with the headers of a request over HTTP. */
export const headerProblem = (message: Message, header: (name: string) => string | undefined): RpcError | null => {
  if (isStateless(message)) {
    const wrong = mirrored(message).find(([name, value]) => unwrap(header(name.toLowerCase())) !== value)
    return wrong
      ? malformed(`The ${wrong[0]} header must be sent, and must match the body.`, CODE.headerMismatch)
      : null
  }
  const version = header("mcp-protocol-version")
  // A handshake has no version yet, whatever its header says.
  if (version === undefined || message.method === "initialize" || HANDSHAKE.includes(version)) return null
  return version === STATELESS ? lacking(VERSION_META, `as ${STATELESS}`) : unsupported(version)
}
