import * as Effect from "effect/Effect"
import { Records } from "../../../ports/records.ts"
import { type Call, type ClientOptions, isCsv, makeCall, SpendGateError } from "../../sdk/client/call.ts"
import { command, type Description, type Runnable } from "./command.ts"
import { CommandFailure, EXIT } from "./failure.ts"
import type { Host, Local, Target } from "./host.ts"
import { data, json } from "./options.ts"
import type { Given, Takes } from "./parse.ts"
import { printable } from "./printable.ts"
import { ask, hasTerminal } from "./prompt.ts"

const REPLY_TIMEOUT_MS = 60_000

const ownerKey = async (host: Host): Promise<string> => {
  const key = host.ownerKey() ?? (hasTerminal() ? await ask("Owner key: ", { hidden: true }) : "")
  if (key !== "") return key
  throw new CommandFailure(
    EXIT.keyRefused,
    "This needs an owner key. Set SPENDGATE_OWNER_KEY, or run it at a terminal and type the key when asked.",
  )
}

/** Following a redirect would turn a write into a read, and report it as done. */
const overNetwork = async (url: string, init: RequestInit) => {
  const overdue = new AbortController()
  const timer = setTimeout(() => overdue.abort(), REPLY_TIMEOUT_MS).unref()
  const response = await fetch(url, { ...init, redirect: "manual", signal: overdue.signal })
  // An export takes as long as its rows do.
  if (isCsv(response)) clearTimeout(timer)
  return response
}

const advising = (advice: Readonly<Record<string, string>>) => (error: unknown) => {
  if (!(error instanceof SpendGateError) || advice[error.code] === undefined) throw error
  throw new SpendGateError(error.status, error.code, `${error.message} ${advice[error.code]}`)
}

/** A store has no network in front of it: what stopped the call, such as a bad setting, is the thing to report. */
const withItsCause = (error: unknown) => {
  throw error instanceof SpendGateError && error.code === "unreachable" ? error.cause : error
}

/** The warnings of any reply go to standard error, once each, so that no command can forget them. */
const warningCall = (options: ClientOptions): Call => {
  const call = makeCall(options)
  const shown = new Set<unknown>()
  return async (route, ...input) => {
    const reply = await call(route, ...input)
    const { warnings } = reply as { readonly warnings?: unknown }
    for (const warning of Array.isArray(warnings) ? warnings : []) {
      if (!shown.has(warning)) console.error(printable(`spendgate: warning: ${warning}`))
      shown.add(warning)
    }
    return reply
  }
}

const requireStoredOwner = async ({ run }: Local, store: string): Promise<void> => {
  const keys = await run(Effect.flatMap(Records, (records) => records.keys))
  if (keys.some(({ role, revokedAtMs }) => role === "owner" && revokedAtMs === null)) return
  throw new CommandFailure(
    EXIT.keyRefused,
    `No owner key is stored in ${store}; a server started with SPENDGATE_OWNER_KEY keeps that key to itself. Set SPENDGATE_URL to the running server's address, or store a key by running \`spendgate keys create --role owner\` at a terminal.`,
  )
}

/** `quietly` prints no warnings, for a command that gives them itself. */
type Use<A> = (call: Call, session: { readonly secret: string; readonly quietly: Call }) => Promise<A>

export const asOwner = async <A>(host: Host, target: Target, use: Use<A>): Promise<A> => {
  const connect = (options: ClientOptions & { readonly key: string }) =>
    use(warningCall(options), { secret: options.key.trim(), quietly: makeCall(options) })
  if ("url" in target) {
    return connect({ url: target.url, key: await ownerKey(host), fetch: overNetwork }).catch(
      advising({
        unreachable: "Check that it is running, and that SPENDGATE_URL is right.",
        bad_reply: "SPENDGATE_URL must be the server's own address, with the right scheme and no path.",
        invalid_api_key: `Check that SPENDGATE_OWNER_KEY is an owner key of ${target.url}.`,
      }),
    )
  }
  return host.using(target.store, async (local) => {
    // An approver's or a viewer's key is stored, even where no owner's is.
    if (!host.ownerKey()?.startsWith("sg_user_")) await requireStoredOwner(local, target.store)
    return connect({ url: "", key: await ownerKey(host), fetch: local.fetch })
      .catch(withItsCause)
      .catch(
        advising({
          invalid_api_key: `Only owner keys stored in ${target.store} work here. For a key that a server was started with, set SPENDGATE_URL. To replace a lost key, run \`spendgate keys create --role owner\` at a terminal.`,
        }),
      )
  })
}

const SHARED = { json, data }

/** A command that is written once, on the typed client, and runs alike on a server and on a data folder. */
export const ownerCommand = <T extends Takes>(
  name: string,
  { takes, ...text }: Description<T>,
  handler: (call: Call, given: Given<T> & Given<typeof SHARED>, host: Host) => Promise<void>,
): Runnable =>
  command(name, { ...text, takes: { ...takes, ...SHARED } }, (parsed, host) => {
    const given = parsed as Given<T> & Given<typeof SHARED>
    return asOwner(host, host.targetOf(given.data), (call) => handler(call, given, host))
  })
