import { launch } from "../support/hosts.ts"

/** A spend of $5 to $15 here asks for a human. */
export const ASKS = { merchant: "tools.example", category: "saas" }

/** A person's key, with the admin routes as that person. */
export const person = async (host, details) => {
  const made = await host.owner("POST", "/keys", { label: details.role, ...details })
  const call = (method, path, body) => host.call(method, `/v1/admin${path}`, { key: made.key, body })
  return { ...made, call, get: async (path) => (await call("GET", path)).body }
}

export const propose = async (agent, actionType, payload) =>
  (await agent.post("/api/actions", { agentId: "bot", actionType, payload })).body.id

/** A team with one of every kind of record, each of which carries its name. `claims` are the tags that it sends. */
export const busyTeam = async (host, team, { claims = {}, ...details } = {}) => {
  const tags = { team }
  const agent = await host.agent({ label: `${team} agent`, tags, user: `${team}-user`, limit: 500, ...details })
  const budget = await host.owner("POST", "/budgets", { entity_type: "tag", entity_id: `team=${team}`, limit: 900 })
  await person(host, { role: "viewer", label: `${team} analyst`, tags, email: `analyst@${team}.example` })
  const said = { tags: claims, customer: `${team}-customer`, purpose: `for ${team}` }
  const paid = await agent.spend(0.5, { ...said, merchant: `${team}.example` })
  await agent.post(`/v1/spends/${paid.spend_id}/settle`, { amount: 0.4 })
  await host.owner("POST", `/spends/${paid.spend_id}/correct`, { amount: 0.3, reason: `${team} refund` })
  const held = await agent.spend(0.25, said)
  await agent.spend(5000, said)
  const cost = { provider: `${team}-ai`, model: `${team}-model`, inputTokens: 1, outputTokens: 1, costMicrodollars: 70 }
  await agent.post("/api/cost-events", { ...cost, traceId: Buffer.from(team.padEnd(16).slice(0, 16)).toString("hex") })
  const asked = await agent.spend(8, { ...ASKS, ...said })
  await host.owner("POST", `/actions/${await propose(agent, "deploy", { team })}/reject`, { reason: `no, ${team}` })
  const watched = await host.agent({ label: `${team} trial`, tags, mode: "observe", limit: 0 })
  await watched.spend(0.5, said)
  await host.owner("POST", `/keys/${watched.id}/rotate`, {})
  const ids = { keys: agent.id, budgets: budget.id, actions: asked.action_id, spends: held.spend_id }
  return { agent, ids }
}

/** The command line on a running server, as the holder of `key`. */
export const commandLine =
  ({ url }, key) =>
  (...args) =>
    launch(args, { SPENDGATE_URL: url, SPENDGATE_OWNER_KEY: key }).exited

/** Signs in with a key, and gives calls that carry only the cookie. */
export const signIn = async (host, key) => {
  const origin = host.url
  const { headers } = await host.call("POST", "/v1/admin/session", { body: { key }, headers: { origin } })
  const token = headers.get("set-cookie").split(";")[0].split("=")[1]
  return (method = "GET", at = host) =>
    at.call(method, "/v1/admin/session", {
      headers: { origin: at.url, cookie: `spendgate_session${new URL(at.url).port}=${token}` },
    })
}
