import { startNode } from "../support/hosts.ts"
import { interleaved, load, request, spendsOn } from "./load.ts"
import { added, atLeast, atMost, latencyOf } from "./row.ts"
import { rate, startBaseline, warmUp } from "./servers.ts"

const CALL = { model: "gpt-4o-mini", max_tokens: 100, messages: [{ role: "user", content: "Say hello. ".repeat(100) }] }

export const proxy = async (using) => {
  const provider = using(await startBaseline("provider", []))
  const ours = using(await startNode({ OPENAI_API_KEY: "sk-bench", OPENAI_UPSTREAM_URL: provider.url }))
  const portkey = using(await startBaseline("portkey", ["--headless"], { NODE_ENV: "production" }))
  const { key } = await spendsOn(ours)
  const headers = { "x-portkey-provider": "openai", "x-portkey-custom-host": `${provider.url}/v1` }
  const targets = (body) =>
    [provider, ours, portkey].map(({ url }) => ({
      url,
      message: request("POST", "/v1/chat/completions", { key, body, headers }),
      expected: "Hello there",
    }))
  const [whole, streamed] = [targets(CALL), targets({ ...CALL, stream: true })]
  const addedTo = async (calls, count, which) => {
    const latency = (target) => async () => latencyOf((await load(target, { connections: 1, count }))[which])
    const [direct, ...through] = await interleaved(5, calls.map(latency))
    return through.map((each) => added(each, direct))
  }
  await warmUp(whole, 5000)
  await warmUp(streamed, 2000)
  const rows = [
    atMost(
      1,
      "LLM proxy, added median with hold and settle, against Portkey",
      await addedTo(whole, 600, "times"),
      "ms",
    ),
    atMost(1, "Its added time to a stream's first words", await addedTo(streamed, 150, "firstTimes"), "ms"),
    atLeast(
      1,
      "Its calls at 64 connections",
      await interleaved(
        5,
        whole.slice(1).map((target) => rate(target, 64)),
      ),
      "a second",
    ),
  ]
  if ((await ours.owner("GET", "/summary")).spends < 11_500) throw new Error("the calls were not settled")
  return rows
}
