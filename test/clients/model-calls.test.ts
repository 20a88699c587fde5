import { afterEach, beforeEach, expect, it, vi } from "vitest"
import { ANSWER, startGate } from "../support/clients.ts"

let gate
beforeEach(async () => {
  gate = await startGate()
})
afterEach(() => gate.stop())

it.each(["claude-code", "codex"])("%s completes a turn", async (client) => {
  await gate.server.owner("PUT", "/policy", { on_unpriced: "sibling" })
  const agent = await gate.connect(client)
  expect(await agent.turn("hi")).toMatchObject({ ok: true, text: ANSWER })
  await vi.waitFor(async () => expect(await agent.spends()).toMatchObject([{ status: "settled" }]))
})
