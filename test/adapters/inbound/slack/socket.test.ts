import { afterEach, beforeEach, describe, expect, it } from "vitest"
import { startNode } from "../../../support/hosts.ts"
import { ADA, APP_TOKEN, eventually, startSlack } from "../../../support/slack.ts"

describe("Socket Mode, through Slack's library in the built command", () => {
  let slack
  let server
  beforeEach(async () => {
    slack = await startSlack()
  })
  afterEach(() => Promise.all([server.stop("SIGKILL"), slack.stop()]))

  const start = async (token = APP_TOKEN) => {
    server = await startNode({ ...slack.env, SLACK_APP_TOKEN: token, SLACK_APPROVERS: ADA.id })
  }
  const connected = (count) => eventually(() => expect(slack.sockets).toHaveLength(count))
  const send = async (envelope_id, payload) => {
    slack.sockets.at(-1).send(JSON.stringify({ type: "interactive", envelope_id, payload }))
    await eventually(() => expect(slack.acks).toContain(envelope_id))
  }
  const stopsCleanly = async () => {
    const { code, stdout, stderr } = await server.stop()
    expect(code).toBe(0)
    expect(stdout + stderr).not.toMatch(/xapp-|secret-ticket|secret-path/)
  }

  it("acknowledges every click, and obeys only an approver", async () => {
    await start()
    await connected(1)
    const agent = await server.agent()
    await agent.spend(20)
    const message = await slack.showing("Spend $20.00")

    await send("junk", { type: "block_actions" })
    await send("unlisted", slack.click(message, "Approve", { id: "U0OTHER03" }))
    await slack.showing("Nothing was decided", slack.responses)
    expect((await agent.spend(20)).verdict).toBe("ask_human")

    await send("listed", slack.click(message, "Approve"))
    await slack.showing("Approved by ada (Slack).", slack.responses)
    expect((await agent.spend(20)).verdict).toBe("approve")
    await stopsCleanly()
  })

  it("connects again when Slack asks, and after the network was gone", async () => {
    await start()
    await connected(1)
    slack.sockets[0].send(JSON.stringify({ type: "disconnect", reason: "refresh_requested" }))
    await connected(2)
    await send("after the refresh", {})

    slack.refuse = () => "hang up"
    slack.sockets[1].terminate()
    await eventually(() => expect(server.logs()).toContain("could not connect (no connection); will retry"))
    const agent = await server.agent()
    expect((await agent.spend(20)).verdict).toBe("ask_human")
    slack.refuse = null
    await connected(3)
    await send("after the outage", slack.click(await slack.showing("Spend $20.00"), "Reject"))
    await slack.showing("Rejected by ada (Slack).", slack.responses)
    await stopsCleanly()
  })

  it("names a refused token's setting, and goes on serving", async () => {
    await start("xapp-1-revoked")
    await eventually(() => expect(server.logs()).toContain("(invalid_auth; check SLACK_APP_TOKEN)"))
    expect((await (await server.agent()).spend(0.5)).verdict).toBe("approve")
    await stopsCleanly()
  })

  it("starts and stops without waiting for a Slack that never answers", async () => {
    slack.refuse = () => "stay silent"
    await start()
    await eventually(() => expect(slack.requests).toHaveLength(1))
    await stopsCleanly()
    // Had it waited for the attempt to time out, it would have said so.
    expect(server.logs()).not.toContain("could not connect")
  })

  it("stops though Slack never answers its goodbye", async () => {
    await start()
    await eventually(() => expect(server.logs()).toContain("taking clicks over Socket Mode"))
    slack.sockets[0].pause()
    await stopsCleanly()
  })
})
