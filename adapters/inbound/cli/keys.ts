import type { ReplyOf } from "../../sdk/client/call.ts"
import { SpendGateError } from "../../sdk/client/call.ts"
import { command, type Family } from "./command.ts"
import { CommandFailure, EXIT, mistyped, quoted } from "./failure.ts"
import { allKeys, keyIdOf } from "./lists.ts"
import { argument, data, json, keyword, optional, repeated, text } from "./options.ts"
import { show, table, utc } from "./output.ts"
import { asOwner, ownerCommand } from "./owner.ts"

type Key = ReplyOf<"PATCH /v1/admin/keys/:id">

export const identity = {
  user: optional(text("user", "NAME", "The user whose budgets the key's spends count against.")),
  tags: repeated("tag", "KEY=VALUE", "A tag fixed on every spend of the key. May be repeated."),
}

export const tagsFrom = (pairs: ReadonlyArray<string>): Record<string, string> => {
  const tags = new Map<string, string>()
  for (const pair of pairs) {
    const [, name, value] = pair.match(/^\s*(.+?)\s*=(.*)$/s) ?? []
    if (name === undefined || value === undefined) throw mistyped(`--tag: must be KEY=VALUE, not ${quoted(pair)}.`)
    if (tags.has(name)) throw mistyped(`--tag: ${quoted(name)} is given twice.`)
    tags.set(name, value)
  }
  return Object.fromEntries(tags)
}

const nameOf = ({ role, label, id }: Key) => `the ${role} key "${label}" (${id})`

const list = ownerCommand("keys", { about: "List keys.", examples: [""], takes: {} }, async (call, { json }) =>
  show(json, await allKeys(call), ({ data }) =>
    data.length === 0
      ? ["No keys yet. Make one: spendgate keys create --label NAME"]
      : table(data, {
          LABEL: (key) => key.label,
          ROLE: (key) => key.role,
          STATE: (key) => (key.revoked_at !== null ? "revoked" : key.frozen ? "frozen" : "active"),
          STARTS: (key) => key.prefix,
          USER: (key) => key.user,
          TAGS: (key) =>
            Object.entries(key.tags)
              .map((tag) => tag.join("="))
              .join(" "),
          CREATED: (key) => utc(key.created_at),
          ID: (key) => key.id,
        }),
  ),
)

const isKeyRefused = (error: unknown) =>
  (error instanceof SpendGateError && error.code === "invalid_api_key") ||
  (error instanceof CommandFailure && error.exitCode === EXIT.keyRefused)

const create = command(
  "keys create",
  {
    about: "Make a key, and show it once. On a data folder, --role owner also replaces a lost owner key.",
    examples: ["--label researcher", "--label ci --user build --tag team=platform", "--role owner"],
    takes: {
      label: optional(text("label", "NAME", "The name that you will see. Required for an agent key.")),
      role: optional(keyword("role", ["agent", "owner"], "An agent spends (the default); an owner decides.")),
      ...identity,
      json,
      data,
    },
  },
  async ({ label, role = "agent", user, tags, json, data }, host) => {
    if (role === "agent" && label === undefined) throw mistyped("--label is required for an agent key.")
    if (role === "owner" && (user !== undefined || tags.length > 0))
      throw mistyped("--user and --tag only apply to an agent key.")
    const target = host.targetOf(data)
    const body = { label: label ?? "owner", role, user, tags: tagsFrom(tags) }
    const issue = () => asOwner(host, target, (call) => call("POST /v1/admin/keys", { body }))
    const issueOrRecover = async (folder: string) => {
      const recover = async () => (await import("./recovery.ts")).recover(host, folder, label ?? "recovered owner")
      if (host.ownerKey() === null) return recover()
      return issue().catch((error) => (isKeyRefused(error) ? recover() : Promise.reject(error)))
    }
    show(json, await (role === "owner" && "folder" in target ? issueOrRecover(target.folder) : issue()), (issued) => [
      `Made ${nameOf(issued)}:`,
      "",
      `  ${issued.key}`,
      "",
      `It is stored only as a hash, and will not be shown again.${role === "owner" ? " Keep it from agents." : ""}`,
    ])
  },
)

const key = argument("key", "The key's id, or its label.")

const setFrozen = (verb: string, frozen: boolean, about: string, done: string) =>
  ownerCommand(`keys ${verb}`, { about, examples: ["researcher"], takes: { key } }, async (call, { key, json }) => {
    const changed = await call("PATCH /v1/admin/keys/:id", { id: await keyIdOf(call, key), body: { frozen } })
    show(json, changed, () => [`${done} ${nameOf(changed)}.${changed.revoked_at === null ? "" : " It stays revoked."}`])
  })

const rename = ownerCommand(
  "keys rename",
  {
    about: "Change a key's label.",
    examples: ["ci nightly"],
    takes: { key, label: argument("label", "The new label.") },
  },
  async (call, { key, label, json }) => {
    const changed = await call("PATCH /v1/admin/keys/:id", { id: await keyIdOf(call, key), body: { label } })
    show(json, changed, () => [`It is now ${nameOf(changed)}.`])
  },
)

const revoke = ownerCommand(
  "keys revoke",
  { about: "Revoke a key for good.", examples: ["researcher"], takes: { key } },
  async (call, { key, json }) => {
    const revoked = await call("DELETE /v1/admin/keys/:id", { id: await keyIdOf(call, key) })
    show(json, revoked, () => [`Revoked ${nameOf(revoked)}.`])
  },
)

export const keys: Family = [
  list,
  create,
  setFrozen("freeze", true, "Block every spend of one agent key.", "Froze"),
  setFrozen("unfreeze", false, "Let a frozen key spend again.", "Unfroze"),
  rename,
  revoke,
]
