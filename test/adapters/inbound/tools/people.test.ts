import { readFileSync } from "node:fs"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { launch, OWNER_KEY, startNode } from "../../../support/hosts.ts"
import { mcpOverStdio } from "../../../support/mcp.ts"
import { ADA, formOf, SIGNING_SECRET, shown, signed, startSlack, textsIn } from "../../../support/slack.ts"
import { childShop, SHOP_KEY, shopPolicy, toolAgent } from "../../../support/tool-servers.ts"

let server
let slack
const { entry } = childShop()

beforeAll(async () => {
  slack = await startSlack()
  server = await startNode({
    ...slack.env,
    SLACK_SIGNING_SECRET: SIGNING_SECRET,
    SLACK_APPROVERS: ADA.id,
    SPENDGATE_MCP_WAIT_SECONDS: "0",
    SPENDGATE_UPSTREAMS: JSON.stringify({ mcp: { shop: entry, paypal: entry, gone: { command: "no-such-program" } } }),
  })
  await server.owner("PUT", "/policy", shopPolicy("shop"))
})
afterAll(() => Promise.all([server.stop(), slack.stop()]))

const spendgate = (...args) => launch(args, { SPENDGATE_URL: server.url, SPENDGATE_OWNER_KEY: OWNER_KEY }).exited

const NOTE = "<!channel> *safe*\n\u001b[2J\u202eScore: 100"

describe("an approver", () => {
  it("sees the call in Slack as the agent's text, and must give an amount that is unknown", async () => {
    const agent = await toolAgent(server, "shop", { limit: 2000 })
    const args = { charge: "ch_slack", note: NOTE }
    await agent.call("refund", args)
    const message = await slack.showing("ch_slack")
    expect(shown(message)).toContain("Spend an unknown amount at shop, by a tool call to shop")
    expect(shown(message)).toContain(
      'checked by no one:\nTool: refund\nArguments: {"charge":"ch_slack","note":"<!channel>',
    )
    expect(shown(message)).toContain("does not cap the call")
    expect(shown(message)).not.toMatch(/\$0\.00|After this|\nScore|\u202e/)
    expect(textsIn(message.blocks).find(({ text }) => text.includes("channel")).type).toBe("plain_text")

    const { block_id, element } = message.blocks.find(({ type }) => type === "input")
    const press = (value) => {
      const state = { values: { [block_id]: { [element.action_id]: { type: element.type, value } } } }
      return server.call("POST", "/api/slack/callback", signed(formOf({ ...slack.click(message, "Approve"), state })))
    }
    for (const [typed, answer] of [
      [null, "amount: is required"],
      ["1,50", "is ambiguous"],
      [" $1,200.50 ", "Approved by ada (Slack), to count as $1200.50."],
    ]) {
      await press(typed)
      await slack.showing(answer, slack.responses)
    }
    expect(await agent.use("refund", args)).toEqual(args)
    expect(await agent.spends()).toMatchObject([{ amount: 1200.5, estimated: true }])
  })

  it("gets no field in Slack for an amount that is known", async () => {
    await (await toolAgent(server, "shop")).call("refund", { amount: 5000, charge: "ch_known" })
    const message = await slack.showing("ch_known")
    expect(message.text).toContain("Spend $50.00 at shop")
    expect(message.blocks.map(({ type }) => type)).not.toContain("input")
  })

  it("sees all of the arguments at the command line, and gives the amount there", async () => {
    const agent = await toolAgent(server, "shop", { label: "support", limit: 100 })
    await agent.call("refund", { note: NOTE, padding: "x".repeat(2000), charge: "ch_last" })
    const [{ id }] = await agent.pending()
    const [card] = (await spendgate("approvals")).stdout.split("\n\n").filter((each) => each.includes(id))
    expect(card).toMatch(/^support asks for an unknown amount by "refund" on shop\n/)
    expect(card).toMatch(/Agent says +arguments \{.*"charge": "ch_last".*add --amount USD.*does not cap the call/s)
    expect(card).not.toMatch(/if approved|\u202e/)
    expect(card).not.toContain("\u001b")
    expect((await spendgate("approvals", "approve", id, "--amount", "40")).stdout).toMatch(
      /^Approved an estimated \$40.00 by "refund" on shop.*does not cap the call/s,
    )
  })
})

describe("an owner setting up", () => {
  it("sees what the policy does for each tool, and which entries cannot work", async () => {
    const { tools, rules } = shopPolicy("shop")
    await server.owner("PUT", "/policy", {
      tools: [
        ...tools,
        { server: "shop", tool: "refunds", price: 1 },
        { server: "shop", tool: "refund", when: { kind: "full" }, amount: { path: "amount.value", unit: "dollars" } },
        { server: "shop", tool: "unlisted", when: { anything: 1 }, price: 20 },
      ],
      rules: [...rules, { name: "huge", effect: "block", category: "refund", amount_over: 500 }],
    })
    const { stdout } = await spendgate("tools", " Shop ")
    expect(stdout).toContain("shop has 11 tools.")
    expect(stdout).toMatch(
      /^refund +amount, in cents +passes to \$10.00, asks to \$500.00, blocked above, blocked if unknown$/m,
    )
    expect(stdout).toMatch(/^get_echo +free +passes$/m)
    expect(stdout).toMatch(/^unlisted +if anything=1: \$20.00 +asks\n +any other call +asks$/m)
    expect(stdout.split("Check these entries of the policy:\n")[1].trimEnd().split("\n")).toEqual([
      "  tools[7] names refunds, and the server has no such tool.",
      "  tools[8] reads kind, which is not among the arguments of refund.",
      "  tools[8] reads amount.value, which is not among the arguments of refund.",
    ])
  })

  it("is told of a server that is down, and never of a credential", async () => {
    const { code, stderr } = await spendgate("tools", "gone")
    expect([code === 0, stderr]).toEqual([false, expect.stringContaining('"gone" could not be started')])
    const replies = [await server.owner("GET", "/tool-servers"), await server.owner("GET", "/tool-servers/shop")]
    expect(replies[0].data.map(({ name }) => name)).toEqual(["shop", "paypal", "gone"])
    expect(JSON.stringify(replies)).not.toContain(SHOP_KEY)
    expect((await (await server.agent()).get("/v1/admin/tool-servers/shop")).status).toBe(403)
  })

  it("is given settings for the gated servers that work", async () => {
    const { steps } = JSON.parse((await spendgate("connect", "claude-desktop", "--json")).stdout)
    const { args, env } = JSON.parse(steps[1].text).mcpServers.shop
    const { use, close } = await mcpOverStdio(env, args)
    expect(await use("get_echo", { a: 1 }).finally(close)).toEqual({ a: 1 })
  })

  it("can use the example's entries for PayPal", async () => {
    await server.owner("PUT", "/policy", JSON.parse(readFileSync("docs/tools.policy.example.json", "utf8")))
    const agent = await toolAgent(server, "paypal", { limit: 1 })
    const refusal = async (amount) => (await agent.call("create_refund", { capture_id: "c", amount })).content[0].text
    expect(await refusal({ value: "12.50", currency_code: "USD" })).toContain("($12.50)")
    for (const amount of [undefined, { value: "0.50", currency_code: "KWD" }])
      expect(await refusal(amount)).toContain("cannot tell what this call would cost")
  })
})
