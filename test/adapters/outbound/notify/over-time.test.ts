import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import { afterEach, beforeEach, expect, it, vi } from "vitest"
import { incomingFrom } from "../../../../adapters/inbound/http/web-standard.ts"
import { makeMemoryStorage } from "../../../../adapters/outbound/storage/memory/storage.ts"
import { recoverOwnerKey } from "../../../../core/access/keys.ts"
import { DAY_MS, HOUR_MS } from "../../../../core/ledger/time.ts"
import { deliverNotices } from "../../../../core/notify/deliver.ts"
import { readDeployment } from "../../../../hosts/service/deployment.ts"
import { handlerFrom } from "../../../../hosts/service/routes.ts"
import { makeRuntime } from "../../../../hosts/service/runtime.ts"
import { Ledger } from "../../../../ports/ledger.ts"
import { StorageUnavailable } from "../../../../ports/model/errors.ts"
import { Notifier, Outbox } from "../../../../ports/notifier.ts"
import { clientFor, OFFLINE, OWNER_KEY, standIn } from "../../../support/hosts.ts"
import {
  ADA,
  buttonsIn,
  eventually,
  formOf,
  SIGNING_SECRET,
  shown,
  signed,
  startSlack,
} from "../../../support/slack.ts"

// The service runs in this process, where a test can move the date and stand between it and its storage.
let slack
let receiver
let front
let server
let run
let beforeCommit

beforeEach(async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2030, 0, 1, 9) })
  vi.spyOn(console, "error").mockImplementation(() => {})
  slack = await startSlack()
  receiver = await standIn(() => ({}))
  const env = {
    ...OFFLINE,
    ...slack.env,
    SPENDGATE_OWNER_KEY: OWNER_KEY,
    SLACK_SIGNING_SECRET: SIGNING_SECRET,
    SLACK_APPROVERS: ADA.id,
    WEBHOOK_URL: receiver.url,
    WEBHOOK_SECRET: btoa("twenty-four bytes of key"),
  }
  const deployment = readDeployment(env)
  const storage = makeMemoryStorage()
  const ledger = Context.get(storage, Ledger)
  beforeCommit = Effect.void
  const commit = (change) => Effect.flatMap(beforeCommit, () => ledger.commit(change))
  run = Runtime.runPromise(makeRuntime(env, deployment, Context.add(storage, Ledger, { ...ledger, commit })))
  const handler = handlerFrom(env, deployment, () => Effect.succeed(null))
  front = await standIn(async ({ url, method, headers, body }, response) => {
    const reply = await run(
      handler(incomingFrom(new Request(front.url + url, { method, headers, body: body || null }), null)),
    )
    return response.writeHead(reply.status, reply.headers).end(reply.body)
  })
  server = clientFor(front.url)
  slack.nudge = () => run(deliverNotices(5))
})

afterEach(async () => {
  await Promise.all([front.stop(), receiver.stop(), slack.stop()])
  vi.useRealTimers()
  vi.restoreAllMocks()
})

const pass = (ms) => vi.setSystemTime(Date.now() + ms)
const approve = (message) => server.call("POST", "/api/slack/callback", signed(formOf(slack.click(message, "Approve"))))
const statuses = async () => (await server.owner("GET", "/actions")).data.map(({ status }) => status)

const ask = async () => {
  await (await server.agent()).spend(20)
  return slack.showing("Spend $20.00")
}

it("tells of a threshold again in the next period", async () => {
  const agent = await server.agent({ limit: 4, reset_interval: "daily" })
  const pay = async (amount) => agent.post(`/v1/spends/${(await agent.spend(amount)).spend_id}/settle`)
  await pay(2)
  await pay(0.5)
  await slack.showing("$2.00 spent")
  // A day's jump during a round would end its lease, and the notice would be sent again.
  const names = (await run(Notifier)).channels.map(({ name }) => name)
  const waiting = Effect.flatMap(Outbox, (outbox) => outbox.waiting(names))
  await eventually(async () => expect(await run(waiting)).toMatchObject([{ count: 0 }, { count: 0 }]))
  pass(DAY_MS)
  await pay(2.25)
  await slack.showing("$2.25 spent")
  expect(slack.messages.map(({ text }) => text.slice(0, 16))).toEqual(["50% of the daily", "50% of the daily"])
})

it("approves nothing by a click on a request that has expired", async () => {
  const message = await ask()
  pass(HOUR_MS)
  await approve(message)
  expect(buttonsIn(await slack.showing("Expired with no decision.", slack.responses))).toEqual([])
  expect(await statuses()).toEqual(["expired"])
})

it("posts a request that expired during an outage, without buttons", async () => {
  slack.refuse = () => [503]
  await (await server.agent()).spend(20)
  await eventually(() => expect(console.error).toHaveBeenCalledWith(expect.stringContaining("HTTP 503")))
  pass(3 * DAY_MS)
  slack.refuse = null
  const message = await slack.showing("Spend $20.00")
  expect(message.text).toMatch(/^Too late to decide/)
  expect(buttonsIn(message)).toEqual([])
})

it("acknowledges a click while storage is stalled, and finishes afterwards", async () => {
  const message = await ask()
  const stalled = Effect.unsafeMakeLatch()
  beforeCommit = stalled.await
  expect((await approve(message)).status).toBe(200)
  expect(await statuses()).toEqual(["pending"])
  stalled.unsafeOpen()
  await slack.showing("Approved by ada", slack.responses)
  expect(await statuses()).toEqual(["approved"])
})

it("keeps the buttons, and says so, when storage fails under a click", async () => {
  const message = await ask()
  beforeCommit = Effect.fail(new StorageUnavailable({ cause: "disk full" }))
  await approve(message)
  expect(await slack.showing("Click again", slack.responses)).toMatchObject({ replace_original: false })
  expect(await statuses()).toEqual(["pending"])
})

it("tells both channels of a recovered owner key, but never its secret", async () => {
  const { key, secret } = await run(recoverOwnerKey("spare"))
  await slack.showing(`A new owner key, "spare" (${key.id})`)
  await eventually(() => expect(receiver.requests).toHaveLength(1))
  expect(JSON.parse(receiver.requests[0].body)).toMatchObject({
    type: "owner_key.recovered",
    data: { key: { id: key.id, label: "spare" }, url: null },
  })
  expect([...slack.requests, ...receiver.requests].map(({ body }) => body).join()).not.toContain(secret)
})

it("names a model with no price on both channels", async () => {
  const notice = { type: "model.unpriced", provider: "openai", model: "gpt-next" }
  const delivery = { id: "jnl_1_0", atMs: Date.now(), actor: { id: "key_1", label: null }, notice }
  for (const { send } of (await run(Notifier)).channels) await run(send(delivery))
  expect(slack.messages.map(shown)).toEqual(["Calls to a model with no price were refused: gpt-next at openai."])
  expect(JSON.parse(receiver.requests[0].body).data).toMatchObject({ provider: "openai", model: "gpt-next" })
})
