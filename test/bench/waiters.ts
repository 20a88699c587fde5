import { setTimeout as sleep } from "node:timers/promises"
import { interleaved, load, spendsOn } from "./load.ts"

/** How many times longer spends take while 1,000 agents wait for a human, on the same server. */
export const slowdownFromWaiters = async (server) => {
  const spends = await spendsOn(server)
  const agents = []
  for (let count = 0; count < 20; count++) agents.push(await server.agent())
  const rate = async () => (await load(spends, { connections: 8, seconds: 1.5 })).perSecond
  const decisions = async () => (await server.owner("GET", "/audit?limit=1")).data[0].sequence

  const whileWaiting = async () => {
    const abort = new AbortController()
    const before = await decisions()
    const ask = ({ key }, n) =>
      server.call("POST", "/v1/spends", {
        key,
        body: { amount: 20 + n, merchant: "openai", wait_seconds: 120 },
        signal: abort.signal,
      })
    const waits = Promise.allSettled(agents.flatMap((agent) => Array.from({ length: 50 }, (_, n) => ask(agent, n))))
    for (let turn = 0; (await decisions()) < before + 1000; turn++) {
      if (turn > 600) throw new Error("the waiters never all arrived")
      await sleep(100)
    }
    const perSecond = await rate()
    abort.abort()
    if ((await waits).some(({ status }) => status === "fulfilled")) throw new Error("a waiter was answered early")
    await sleep(300)
    return perSecond
  }
  const [alone, crowded] = await interleaved(5, [rate, whileWaiting])
  return alone / crowded
}
