import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { expect, it, onTestFinished } from "vitest"
import { layerNullSpend } from "../../../adapters/outbound/nullspend/layer.ts"
import { layerPayCheck } from "../../../adapters/outbound/paycheck/layer.ts"
import { authorizeSpend, Owner } from "../../../hosts/library/index.ts"
import { layerMemory } from "../../../hosts/library/memory.ts"
import { BudgetReport } from "../../../ports/reports.ts"
import { standIn, startNode } from "../../support/hosts.ts"

it("an embedded gate asks PayCheck through its layer", async () => {
  const { url, requests, stop } = await standIn(() => ({ verdict: "block" }))
  onTestFinished(stop)
  const spend = Effect.flatMap(Owner.createAgent({ label: "app" }), ({ agent }) =>
    authorizeSpend(agent, { amount: 0.5, merchant: "casino.example" }),
  )
  const layer = Layer.merge(layerMemory(), layerPayCheck({ url: ` ${url}/ `, apiKey: Redacted.make("key") }))
  expect((await Effect.runPromise(Effect.provide(spend, layer))).reason_codes).toEqual(["merchant_blocked"])
  expect(requests).toMatchObject([{ url: "/v1/check", headers: { authorization: "Bearer key" } }])
})

it("an app reads its budgets through NullSpend's layer", async () => {
  const server = await startNode()
  onTestFinished(() => server.stop())
  const { key } = await server.agent({ limit: 7 })
  const layer = layerNullSpend({ url: server.url, apiKey: Redacted.make(key), agentId: "app" })
  const budgets = Effect.flatMap(BudgetReport, ({ all }) => all)
  expect(await Effect.runPromise(Effect.provide(budgets, layer))).toMatchObject([{ limitMicros: 7_000_000 }])
})

it.each([
  [layerPayCheck({ url: "paycheck.example" }), "PayCheck's url must be a URL that starts with http:// or https://."],
  [layerNullSpend({ url: "http://127.0.0.1:9/?key=1" }), "NullSpend's url must have no query or fragment."],
])("a layer with a bad address says so (%#)", async (layer, message) => {
  expect((await Effect.runPromise(Effect.flip(Effect.provide(Effect.void, layer)))).message).toBe(message)
})
