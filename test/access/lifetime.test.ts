import { setTimeout as sleep } from "node:timers/promises"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { OWNER_KEY, startNode } from "../support/hosts.ts"
import { ASKS, busyTeam, commandLine, person, signIn } from "./teams.ts"

let first
let second
beforeAll(async () => {
  first = await startNode()
  second = await startNode({}, { folder: first.folder })
})
afterAll(() => Promise.all([first.stop(), second.stop()]))

const spend = (host, key) =>
  host.call("POST", "/v1/spends", { key, body: { amount: 0.4, category: "api_call", merchant: "openai.com" } })

const until = (time) => sleep(Date.parse(time) - Date.now() + 5)

describe("two processes on one folder", () => {
  it("keep a rotated key's budget, and end its old secret and sign-ins with the grace", async () => {
    const agent = await first.agent({ limit: 1 })
    const viewer = await person(first, { role: "viewer" })
    const session = await signIn(first, viewer.key)
    expect((await spend(second, agent.key)).body.verdict).toBe("approve")
    const rotate = ({ id }) => first.owner("POST", `/keys/${id}/rotate`, { grace_seconds: 3 })
    const [rotated, renewed] = await Promise.all([rotate(agent), rotate(viewer)])
    const [spent, seen, lateSession] = await Promise.all([
      spend(second, agent.key),
      session("GET", second),
      signIn(first, viewer.key),
    ])
    expect([spent.body.verdict, seen.status, rotated.id]).toEqual(["approve", 200, agent.id])
    const newSession = await signIn(first, renewed.key)

    await Promise.all([rotated, renewed].map((key) => until(key.old_secret_expires_at)))
    for (const host of [first, second]) {
      expect((await spend(host, agent.key)).body.error.message).toContain("has been rotated")
      expect((await spend(host, rotated.key)).body.verdict).toBe("block")
      const sessions = await Promise.all([session, lateSession, newSession].map((each) => each("GET", host)))
      expect(sessions.map(({ status }) => status)).toEqual([401, 401, 200])
    }
  })

  it("end a secret at once with no grace, and one in its grace at the next rotation", async () => {
    const agent = await first.agent()
    const statuses = (...keys) => Promise.all(keys.map(async ({ key }) => (await spend(second, key)).status))
    const next = await first.owner("POST", `/keys/${agent.id}/rotate`, { grace_seconds: 3600 })
    expect(await statuses(agent, next)).toEqual([200, 200])
    const last = await first.owner("POST", `/keys/${agent.id}/rotate`, {})
    expect(await statuses(agent, next, last)).toEqual([401, 401, 200])
  })

  it("say that a key has expired, though they had cached it, until it is extended", async () => {
    const [agent, viewer] = [await first.agent(), await person(first, { role: "viewer" })]
    const [kept, ended] = [await signIn(first, viewer.key), await signIn(first, viewer.key)]
    expect((await spend(second, agent.key)).status).toBe(200)
    const expires_at = new Date(Date.now() + 2000).toISOString()
    const setExpiry = (body) => Promise.all([agent, viewer].map(({ id }) => first.owner("PATCH", `/keys/${id}`, body)))
    await setExpiry({ expires_at })
    await until(expires_at)
    for (const reply of [
      await spend(second, agent.key),
      await agent.get("/api/budgets"),
      await viewer.call("GET", "/keys"),
    ])
      expect([reply.status, reply.body.error.message]).toEqual([
        401,
        expect.stringContaining(`expired at ${expires_at}`),
      ])
    expect((await kept()).status).toBe(401)
    await ended("DELETE")
    await setExpiry({ expires_at: null })
    expect([await spend(second, agent.key), await kept(), await ended()].map(({ status }) => status)).toEqual([
      200, 200, 401,
    ])
  })

  it("end one sign-in when it signs out, and no other", async () => {
    const [here, there] = [await signIn(first, OWNER_KEY), await signIn(first, OWNER_KEY)]
    expect((await here("GET", second)).status).toBe(200)
    await here("DELETE")
    expect([(await here("GET", second)).status, (await there("GET", second)).status]).toEqual([401, 200])
  })
})

describe("the command line", () => {
  const asOwner = (...args) => commandLine(first, OWNER_KEY)("keys", ...args)
  const keyNamed = async (name) => (await first.owner("GET", "/keys")).data.find(({ label }) => label === name)

  it("makes, edits, lists and rotates a person's key", async () => {
    const identity = ["--email", " Ada@Example.com", "--subject", "00u1", "--slack-id", "u012ab3cd"]
    const terms = ["--tag", "team=ml", "--tag", "env=lab", "--max-amount", "$1,500", "--expires", "90d"]
    const made = await asOwner("create", "--label", "Ada", "--role", "approver", ...terms, ...identity)
    expect(made.stdout).toContain("decides up to $1,500.00, for keys tagged team=ml env=lab.")
    const ada = await keyNamed("Ada")
    expect(ada).toMatchObject({ email: "ada@example.com", subject: "00u1", slack_id: "U012AB3CD", max_amount: 1500 })
    expect(Math.round((Date.parse(ada.expires_at) - Date.now()) / 86_400_000)).toBe(90)

    await asOwner("edit", "ada", "--tag", "site=eu", "--untag", "env", "--unset", "subject", "--expires", "2999-01-31")
    expect(await keyNamed("Ada")).toMatchObject({ subject: null, max_amount: 1500, email: "ada@example.com" })
    const { stdout } = await asOwner("rotate", "Ada", "--grace", "1h")
    expect(stdout).toContain("The old secret works until")
    for (const printed of [made.stdout, stdout])
      expect((await first.call("GET", "/v1/admin/session", { key: /sg_user_\w+/.exec(printed)[0] })).status).toBe(200)

    await person(first, { role: "owner", label: "boss", tags: { team: "ml" } })
    const listed = await asOwner()
    expect(listed.stdout).toMatch(
      /Ada +approver +active .* team=ml site=eu +\$1,500.00 .* 2999-01-31 00:00 UTC +2\S+ \S+ UTC/,
    )
    expect(listed.stderr).toMatch(/warning: the owner key "boss" .* takes no scope/)
  })

  it("makes an observed agent that reads only its own", async () => {
    const { stdout } = await asOwner("create", "--label", "trial", "--reads", "own", "--mode", "observe", "--json")
    expect(JSON.parse(stdout)).toMatchObject({ role: "agent", reads: "own", mode: "observe" })
  })

  it.concurrent.each([
    [["create", "--label", "x", "--max-amount", "5"], "only applies to an approver key"],
    [["create", "--label", "x", "--expires", "2020-01-01"], "must be in the future"],
    [["create", "--label", "x", "--role", "viewer", "--email", "ada@example.com"], '"Ada" already has it'],
    [["edit", "Ada", "--untag", "nope"], 'no tag named "nope"'],
    [["edit", "Ada"], "Say what to change"],
    [["rotate", "Ada", "--grace", "5"], "must be a span"],
  ])("refuses keys %j", async (args, message) => {
    const { code, stderr } = await asOwner(...args)
    expect([code === 0, stderr]).toEqual([false, expect.stringContaining(message)])
  })

  it("shows a lead only their team, and lets them decide only there", async () => {
    const [ours, theirs] = [await busyTeam(first, "inside"), await busyTeam(first, "elsewhere")]
    const run = commandLine(
      first,
      (await person(first, { role: "approver", tags: { team: "inside" }, max_amount: 9 })).key,
    )
    for (const { stdout } of await Promise.all(["keys", "budgets", "approvals", "spends"].map((noun) => run(noun)))) {
      expect(stdout).toContain("inside")
      expect(stdout).not.toContain("elsewhere")
    }
    const large = (await ours.agent.spend(12, ASKS)).action_id
    const [own, other, over, policy] = await Promise.all([
      ...[ours.ids.actions, theirs.ids.actions, large].map((id) => run("approvals", "approve", id)),
      run("policy"),
    ])
    expect([own, other, over, policy].map(({ code }) => code === 0)).toEqual([true, false, false, false])
    expect(other.stderr).not.toContain("elsewhere")
    expect(over.stderr).toContain("more than the $9.00")
    expect(policy.stderr).toContain("scoped to its tags")
  })
})
