import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { describe, expect, it } from "vitest"
import { slackChannel } from "../../adapters/outbound/notify/slack-channel.ts"
import { propose } from "../../core/approvals/propose.ts"
import { reportCosts } from "../../core/gate/costs.ts"
import { MINUTE_MS } from "../../core/ledger/time.ts"
import { deliverNotices } from "../../core/notify/deliver.ts"
import { DeliveryFailed, Notifier } from "../../ports/notifier.ts"
import { costOf, openWorld, STORES } from "../support/stores.ts"

const { paceMs } = slackChannel("http://127.0.0.1:9", { publicUrl: null, clickable: false })

describe.each(STORES)("on $name", (store) => {
  const open = async () => {
    const world = await openWorld(store)
    const [key, other] = [await world.agent(), await world.agent()]
    await world.budget({ entity_type: "session", limit: 1 })
    let sessions = 0
    /** Takes so many sessions to 90 %. */
    const flood = async (who, count) => {
      for (let left = count; left > 0; left -= 100) {
        const costs = Array.from({ length: Math.min(left, 100) }, () => costOf(0.9, { sessionId: `s${sessions++}` }))
        await world.run(reportCosts(who, costs))
      }
    }
    const ask = (n) => world.run(propose(other, { type: "send_email", payload: { n }, summary: null }))
    // Pauses move the world's clock, and take no time.
    const clock = Object.assign(Object.create(Clock.make()), {
      currentTimeMillis: Effect.sync(() => world.time.nowMs),
      sleep: (pause) =>
        Duration.toMillis(pause) > 1000 ? Effect.never : Effect.sync(() => world.advance(Duration.toMillis(pause))),
    })
    const channelOf = (more) => {
      const sent = []
      const channel = {
        name: "test:1",
        refuses: () => false,
        send: ({ notice }) =>
          Effect.suspend(() =>
            channel.refuses(notice)
              ? new DeliveryFailed({ message: "down", permanent: false })
              : Effect.succeed(void sent.push({ ...notice, atMs: world.time.nowMs })),
          ),
        ...more,
      }
      const deliver = deliverNotices(10).pipe(
        Effect.provideService(Notifier, { channels: [channel] }),
        Effect.withClock(clock),
        Effect.provide(Logger.remove(Logger.defaultLogger)),
      )
      return { channel, sent, deliver: () => world.run(deliver) }
    }
    return { ...world, key, other, flood, ask, channelOf }
  }

  it("in Slack a request goes ahead of a flood, which is one digest, and is not repeated when the digest is retried", async () => {
    const { key, flood, ask, channelOf, advance } = await open()
    await flood(key, 300)
    await ask(1)
    const { channel, sent, deliver } = channelOf({ paceMs })
    channel.refuses = ({ type }) => type === "notices.digested"
    await deliver()
    channel.refuses = () => false
    advance(MINUTE_MS)
    await deliver()
    await deliver()
    expect(sent).toMatchObject([
      { type: "action.created" },
      { type: "notices.digested", counts: { "budget.threshold": 300 }, first: { length: 10 } },
    ])
  })

  it("Slack gets 45 requests one a second, each once", async () => {
    const { ask, channelOf } = await open()
    for (let n = 0; n < 45; n++) await ask(n)
    const { sent, deliver } = channelOf({ paceMs })
    await deliver()
    expect(sent.map(({ action, atMs }) => [action.payload.n, atMs - sent[0].atMs])).toEqual(
      Array.from({ length: 45 }, (_, n) => [n, n * 1000]),
    )
  })

  it("a webhook keeps its order, and one key's flood is digested past its share", async () => {
    const { key, other, flood, ask, channelOf } = await open()
    await flood(key, 300)
    await ask(1)
    await flood(other, 1)
    const { sent, deliver } = channelOf()
    await deliver()
    expect(sent.map(({ type, counts }) => counts ?? type)).toEqual([
      ...Array(100).fill("budget.threshold"),
      { "budget.threshold": 200 },
      "action.created",
      "budget.threshold",
    ])
  })
})
