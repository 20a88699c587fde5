import OpenAI from "openai"
import { expect, it, onTestFinished } from "vitest"
import { failureOf, useWalletRig } from "../../../support/anvil-wallet.ts"
import { HOSTS, standIn } from "../../../support/hosts.ts"

const rig = useWalletRig()

it.each(HOSTS)("a model call and a payment draw down the same budget on $name", async ({ start }) => {
  const upstream = await standIn(() => ({
    id: "chatcmpl-1",
    object: "chat.completion",
    model: "test-model",
    choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: "Buy it." } }],
    usage: { prompt_tokens: 10, completion_tokens: 400, total_tokens: 410 },
  }))
  const server = await start({ OPENAI_UPSTREAM_URL: upstream.url, OPENAI_API_KEY: "sk-test" })
  onTestFinished(() => Promise.all([server.stop(), upstream.stop()]))
  // Each call costs $0.40, and each payment $0.25.
  await server.owner("PUT", "/policy", { prices: { "test-model": { input: 0, output: 1000 } } })
  const { agent, wallet, seller, paid, counted } = await rig.shopper({ server, limit: 1 })
  const openai = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: agent.key, maxRetries: 0 })
  const think = () =>
    openai.chat.completions.create({ model: "test-model", max_tokens: 400, messages: [{ role: "user", content: "?" }] })

  expect((await think()).choices[0].message.content).toBe("Buy it.")
  for (let turn = 0; turn < 2; turn++) expect((await wallet.fetch(seller.url)).status).toBe(200)
  await expect.poll(counted, { timeout: 30_000 }).toEqual({ spent: 0.9, held: 0 })

  // Either would fit, but for what the other has spent.
  expect((await failureOf(wallet.fetch(seller.url))).decision.reason_codes).toEqual(["over_budget"])
  expect((await failureOf(think())).status).toBe(429)
  expect([await paid(), upstream.requests.length]).toEqual([500_000, 1])
})
