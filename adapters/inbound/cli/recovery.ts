import * as Either from "effect/Either"
import { NewKey } from "../../../core/access/key-fields.ts"
import { Access } from "../../../core/access/service.ts"
import { parser } from "../../../ports/model/parser.ts"
import { presentKey } from "../../wire/key.ts"
import { CommandFailure, EXIT, mistyped } from "./failure.ts"
import type { Host } from "./host.ts"
import { printable } from "./printable.ts"
import { ask, hasTerminal } from "./prompt.ts"

/** Makes an owner key for someone who has none. The terminal stops a casual script; the notice tells of the rest. */
export const recover = (host: Host, store: string, typedLabel: string) =>
  host.using(store, async ({ run }) => {
    const { label } = Either.getOrThrowWith(parser(NewKey)({ label: typedLabel }), ({ message }) =>
      mistyped(`--${message}`),
    )
    if (!hasTerminal())
      throw new CommandFailure(
        EXIT.keyRefused,
        "Without a stored owner key in SPENDGATE_OWNER_KEY this is a recovery, which needs a person at a terminal.",
      )
    console.error(`This makes an owner key for ${printable(store)} without an existing one.`)
    console.error("It is written to the journal and notified. Older owner keys work until you revoke them.")
    if ((await ask('Type "recover" to go on: ', { hidden: false })).toLowerCase() !== "recover")
      throw new CommandFailure(EXIT.failed, "No key was made.")
    const { key, secret } = await run(Access.recoverOwnerKey(label))
    return { ...presentKey(key), key: secret }
  })
