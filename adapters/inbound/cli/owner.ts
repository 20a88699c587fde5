import type * as Command from "@effect/cli/Command"
import { dataFolder } from "../../../hosts/node/data-folder.ts"
import { setting, urlSetting } from "../../../hosts/service/env.ts"
import { type Call, makeCall, SpendGateError } from "../../sdk/client/call.ts"
import { command, type Given, type Runnable } from "./command.ts"
import { CommandFailure, EXIT } from "./failure.ts"
import { data, json } from "./options.ts"
import { ask, hasTerminal } from "./prompt.ts"

const REPLY_TIMEOUT_MS = 60_000

export type Target = { readonly url: string } | { readonly folder: string }

/** What is typed outranks the environment: `--data` means the folder even while SPENDGATE_URL is set. */
export const targetOf = (dataFlag: string | undefined): Target => {
  const url = dataFlag === undefined ? urlSetting(process.env, "SPENDGATE_URL") : null
  return url === null ? { folder: dataFolder(process.env, dataFlag) } : { url }
}

export const keyInEnvironment = (): string | null => setting(process.env, "SPENDGATE_OWNER_KEY")

const ownerKey = async (): Promise<string> => {
  const key = keyInEnvironment() ?? (hasTerminal() ? await ask("Owner key: ", { hidden: true }) : "")
  if (key !== "") return key
  throw new CommandFailure(
    EXIT.keyRefused,
    "This needs an owner key. Set SPENDGATE_OWNER_KEY, or run it at a terminal and type the key when asked.",
  )
}

/** Following a redirect would turn a write into a read, and report it as done. */
const overNetwork = (url: string, init: RequestInit) =>
  fetch(url, { ...init, redirect: "manual", signal: AbortSignal.timeout(REPLY_TIMEOUT_MS) })

const advising = (advice: Readonly<Record<string, string>>) => (error: unknown) => {
  if (!(error instanceof SpendGateError) || advice[error.code] === undefined) throw error
  throw new SpendGateError(error.status, error.code, `${error.message} ${advice[error.code]}`)
}

export const asOwner = async <A>(target: Target, use: (call: Call) => Promise<A>): Promise<A> => {
  if ("url" in target) {
    return use(makeCall({ url: target.url, key: await ownerKey(), fetch: overNetwork })).catch(
      advising({
        unreachable: "Check that it is running, and that SPENDGATE_URL is right.",
        bad_reply: "SPENDGATE_URL must be the server's own address, with the right scheme and no path.",
        invalid_api_key: `Check that SPENDGATE_OWNER_KEY is an owner key of ${target.url}.`,
      }),
    )
  }
  const { usingService, requireStoredOwner, callInProcess } = await import("../../../hosts/node/local.ts")
  return usingService(target.folder, async (service) => {
    await requireStoredOwner(service, target.folder)
    return use(callInProcess(service, await ownerKey())).catch(
      advising({
        invalid_api_key: `Only owner keys stored in ${target.folder} work here. For a key that a server was started with, set SPENDGATE_URL. To replace a lost key, run \`spendgate keys create --role owner\` at a terminal.`,
      }),
    )
  })
}

interface Shared {
  readonly json: boolean
  readonly data: string | undefined
}

/** A command that is written once, on the typed client, and runs alike on a server and on a data folder. */
export const ownerCommand = <const Config extends Command.Command.Config>(
  name: string,
  { takes, ...text }: { about: string; examples: ReadonlyArray<string>; takes: Config },
  handler: (call: Call, given: Given<Config> & Shared) => Promise<void>,
): Runnable =>
  command(name, { ...text, takes: { own: takes, json, data } }, ({ own, json, data }) =>
    asOwner(targetOf(data), (call) => handler(call, Object.assign({ json, data }, own as Given<Config>))),
  )
