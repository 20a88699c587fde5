import { startNode } from "../support/hosts.ts"
import { interleaved, load, request, spendsOn } from "./load.ts"
import { added, atLeast, atMost, latencyOf } from "./row.ts"
import { rate, startBaseline, warmUp } from "./servers.ts"

const CALL = { model: "gpt-4o-mini", max_tokens: 100, messages: [{ role: "user", content: "Say hello. ".repeat(100) }] }

export const startProvider = async (using) => {
  const provider = using(await startBaseline("provider", []))
  const portkey = using(await startBaseline("portkey", ["--headless"], { NODE_ENV: "production" }))
  const headers = { "x-portkey-provider": "openai", "x-portkey-custom-host": `${provider.url}/v1` }
  return {
    provider,
    portkey,
    settings: { OPENAI_API_KEY: "sk-bench", OPENAI_UPSTREAM_URL: provider.url },
    callsOn: (servers, key, more) =>
      servers.map(({ url }) => ({
        url,
        message: request("POST", "/v1/chat/completions", { key, body: { ...CALL, ...more }, headers }),
        expected: "Hello there",
      })),
  }
}

/** The first target is the provider itself. Gives what each of the others adds. */
export const addedTo = async (calls, count, which) => {
  const latency = (target) => async () => latencyOf((await load(target, { connections: 1, count }))[which])
  const [direct, ...through] = await interleaved(5, calls.map(latency))
  return through.map((each) => added(each, direct))
}

export const proxy = async (using) => {
  const { provider, portkey, settings, callsOn } = await startProvider(using)
  const ours = using(await startNode(settings))
  const { key } = await spendsOn(ours)
  const [whole, streamed] = [{}, { stream: true }].map((more) => callsOn([provider, ours, portkey], key, more))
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
