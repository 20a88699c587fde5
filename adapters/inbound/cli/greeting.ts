import * as Effect from "effect/Effect"
import { Access } from "../../../core/access/service.ts"
import { Reports } from "../../../core/reports/service.ts"
import { Deployment } from "../../../ports/deployment.ts"
import { signInLink } from "../dashboard/routes.ts"
import { mcpSnippet } from "../mcp/snippet.ts"

/** What `serve` prints once it listens. A first start makes the first keys here. */
export const greeting = Effect.fnUntraced(function* (url: string, store: string | null) {
  const { publicUrl, ownerKey } = yield* Deployment
  const { ownerSecret, agentSecret } = yield* Access.createFirstKeys()
  const origin = publicUrl ?? url
  // An agent with a shell can start a server too, and must not be handed the owner's seat for it.
  const isOwners = ownerSecret !== null || ownerKey !== null || process.stdin.isTTY
  const link = isOwners ? yield* signInLink(origin) : null
  return [
    ownerSecret !== null && `Owner key, to decide and configure (keep it from agents):\n  ${ownerSecret}`,
    agentSecret !== null && `Agent key, to spend:\n  ${agentSecret}`,
    agentSecret !== null && `MCP client settings:\n${mcpSnippet(origin, agentSecret)}`,
    (ownerSecret ?? agentSecret) !== null && "Keys are stored only as hashes, and will not be shown again.",
    (yield* Reports.modelCallsUnlimited()) &&
      "Model calls through the proxy are unlimited until you give them a budget.",
    link !== null && `Sign in to the dashboard (this link works once):\n  ${link}`,
    `Data: ${store ?? "in memory, and lost on exit"}\nSpendGate is listening on ${url}`,
  ]
    .filter(Boolean)
    .join("\n\n")
})
