import { realpathSync } from "node:fs"
import * as Either from "effect/Either"
import { readUrl } from "../../wire/url.ts"
import { CLIENT_NAMES, CLIENTS } from "./clients.ts"
import type { Family } from "./command.ts"
import { failed } from "./failure.ts"
import { DEFAULT_HOST, DEFAULT_PORT } from "./host.ts"
import { identity, tagsFrom } from "./keys.ts"
import { keywordArgument, optional, text } from "./options.ts"
import { show } from "./output.ts"
import { ownerCommand } from "./owner.ts"

export const connect: Family = [
  ownerCommand(
    "connect",
    {
      about: "Make an agent key, and print the settings that connect a client with it. No file is changed.",
      examples: ["claude-code", "codex --label reviewer", "cursor --url https://spend.example.com"],
      takes: {
        client: keywordArgument("client", CLIENT_NAMES),
        label: optional(text("label", "NAME", "The key's name (the client's).")),
        url: optional(
          text("url", "URL", "Where the client finds the server (SPENDGATE_URL, else PUBLIC_URL, else this machine)."),
        ),
        ...identity,
      },
    },
    async (call, { client, label = client, url: typedUrl, user, tags, json, data }, host) => {
      const target = host.targetOf(data)
      const typed = typedUrl && Either.getOrThrowWith(readUrl("--url", typedUrl), failed).replace(/\/(v1|mcp)$/, "")
      const given = typed ?? ("url" in target ? target.url : null)
      const url = given ?? host.publicUrl() ?? `http://${DEFAULT_HOST}:${DEFAULT_PORT}`
      const folder = given === null && "folder" in target ? target.folder : null
      const program = { node: process.execPath, script: realpathSync(process.argv[1] ?? "") }
      // The key is shown once, so it is made only after everything that can still fail.
      const key = await call("POST /v1/admin/keys", { body: { label, user, tags: tagsFrom(tags) } })
      const steps = CLIENTS[client]({ key: key.key, url, folder, program })
      const needsServer = folder !== null && steps.some((step) => step.text.includes(url))
      show(json, { client, key, steps }, () => [
        `Made the agent key "${key.label}" (${key.id}). It will not be shown again.`,
        ...steps.flatMap((step) => ["", step.instruction, "", ...step.text.split("\n")]),
        "",
        ...(needsServer ? [`These settings need \`spendgate serve\` to be running at ${url}.`] : []),
        `Give the key a budget: spendgate budgets create --key ${key.id} --limit 20 --reset-interval daily`,
      ])
    },
  ),
]
