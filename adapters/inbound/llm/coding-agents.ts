import type { Incoming } from "../http/message.ts"

export type CodingAgent = "claude-code" | "codex"

/** It only chooses how a refusal is written and what a human is asked, so a client gains nothing by pretending. */
export const codingAgentOf = (incoming: Incoming): CodingAgent | null => {
  const name = incoming.header("user-agent") ?? ""
  if (name.startsWith("claude-cli/")) return "claude-code"
  // An app that embeds Codex puts its own name in both `user-agent` and `originator`.
  return /^codex/i.test(name) || incoming.header("x-codex-turn-metadata") !== undefined ? "codex" : null
}
