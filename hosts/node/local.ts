import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import { CommandFailure, EXIT } from "../../adapters/inbound/cli/failure.ts"
import { incomingFrom, responseFrom } from "../../adapters/inbound/http/web-standard.ts"
import { makeCall } from "../../adapters/sdk/client/call.ts"
import { Records } from "../../ports/records.ts"
import { SetupError } from "../service/env.ts"
import { handlerFrom } from "../service/routes.ts"
import { databaseIn } from "./data-folder.ts"
import { type NodeService, openService } from "./service.ts"

/**
 * To a server, SPENDGATE_OWNER_KEY says who the owner is. Here it is only the key being presented: passed on, it would
 * make an owner of any agent that can set a variable.
 */
const settings = () => ({ ...process.env, SPENDGATE_OWNER_KEY: undefined })

/** Null opens a service in memory. A folder must already hold a database, so that a typing slip makes no second one. */
export const usingService = async <A>(folder: string | null, use: (service: NodeService) => Promise<A>): Promise<A> => {
  if (folder !== null && !existsSync(databaseIn(folder)))
    throw new SetupError(
      `There is no SpendGate database in ${folder}. Check --data and SPENDGATE_DATA, set SPENDGATE_URL to use a server, or run \`spendgate serve\` once to make one.`,
    )
  const service = await openService(settings(), folder)
  try {
    return await use(service)
  } finally {
    await service.close()
  }
}

export const requireStoredOwner = async ({ run }: NodeService, folder: string): Promise<void> => {
  const keys = await run(Effect.flatMap(Records, (records) => records.keys))
  if (keys.some(({ role, revokedAtMs }) => role === "owner" && revokedAtMs === null)) return
  throw new CommandFailure(
    EXIT.keyRefused,
    `No owner key is stored in ${folder}; a server started with SPENDGATE_OWNER_KEY keeps that key to itself. Set SPENDGATE_URL to the running server's address, or store a key by running \`spendgate keys create --role owner\` at a terminal.`,
  )
}

/** The typed client on the server's own handler, with no socket between them. */
export const callInProcess = ({ runtime, deployment }: NodeService, key: string) => {
  const handler = handlerFrom(settings(), deployment, () => Effect.succeed(null))
  const send = async (path: string, init: RequestInit) => {
    const incoming = incomingFrom(new Request(new URL(path, "http://localhost"), init), null)
    return responseFrom(await Runtime.runPromise(runtime, handler(incoming)))
  }
  return makeCall({ url: "", key, fetch: send })
}
