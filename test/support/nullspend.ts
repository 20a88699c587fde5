import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import { onTestFinished } from "vitest"
import { TIMING } from "../../adapters/outbound/nullspend/pace.ts"
import { nullspendPorts } from "../../adapters/outbound/nullspend/ports.ts"
import { Proposals } from "../../ports/proposals.ts"
import { BudgetReport, CostReport } from "../../ports/reports.ts"
import { standIn } from "./hosts.ts"

export const NULLSPEND_KEY = `ns_live_sk_${"5ec2e7a1".repeat(4)}`

export const cost = (fields) => ({
  provider: "openai",
  model: "gpt-x",
  inputTokens: 100,
  outputTokens: 10,
  costMicrodollars: 1000,
  ...fields,
})

/** The three ports' methods as promises, which reject with the port's own failure. */
export const callsOn = (run) => {
  const call = (tag, use) => run(Effect.flatMap(tag, use))
  return {
    propose: (fields) =>
      call(Proposals, (port) =>
        port.propose({ type: "send_email", payload: { to: "a@example.com" }, summary: "Write to A", ...fields }),
      ),
    increase: (fields) =>
      call(Proposals, (port) => port.proposeIncrease({ amountMicros: 5_000_000, reason: "one more batch", ...fields })),
    get: (id, waitMs = 0) => call(Proposals, (port) => port.get(id, waitMs)),
    mine: () => call(BudgetReport, (port) => port.mine),
    all: () => call(BudgetReport, (port) => port.all),
    summary: (period = "30d") => call(CostReport, (port) => port.summary(period)),
    recent: (limit = 10) => call(CostReport, (port) => port.recent(limit)),
  }
}

/** The adapter, with its pauses shortened. */
export const adapterOn = (url, apiKey, timing) => {
  const ports = nullspendPorts({
    url,
    apiKey: Redacted.make(apiKey),
    agentId: "test-agent",
    timing: { ...TIMING, windowMs: 1000, pollMs: 30, backoffMs: 5, ...timing },
  })
  return callsOn(async (effect) =>
    Either.getOrThrowWith(await Effect.runPromise(Effect.either(Effect.provide(effect, ports))), (error) => error),
  )
}

const ACTION_TYPES = [
  "send_email",
  "http_post",
  "http_delete",
  "shell_command",
  "db_write",
  "file_write",
  "file_delete",
  "budget_increase",
]

const PREFIX = { api_key: "ns_key_", user: "ns_usr_" }

export const refusal = (status, code, message, { details = null, headers } = {}) => ({
  status,
  headers,
  body: { error: { code, message, details } },
})

const invalid = (field) =>
  refusal(400, "validation_error", "Request validation failed.", {
    details: { issues: [{ path: [field], message: "Invalid input" }] },
  })

export const rateLimited = (retryAfter) =>
  refusal(429, "rate_limit_exceeded", "Too many requests.", { headers: { "retry-after": retryAfter } })

const grouped = (events, names, sums) => {
  const groups = new Map()
  for (const event of events) {
    const identity = Object.fromEntries(names.map((name) => [name, event[name]]))
    const group = groups.get(JSON.stringify(identity)) ?? { ...identity, totalCostMicrodollars: 0, requestCount: 0 }
    group.totalCostMicrodollars += event.costMicrodollars
    group.requestCount++
    for (const name of sums) group[name] = (group[name] ?? 0) + event[name]
    groups.set(JSON.stringify(identity), group)
  }
  return [...groups.values()].sort((a, b) => b.totalCostMicrodollars - a.totalCostMicrodollars)
}

/**
 * A NullSpend deployment with its quirks: closed action types, `{data}` wrappers, arrays and no token totals in the
 * summary, prefixed ids in budgets but bare ones in increases, which are checked only on approval, and no word of the
 * amount granted. `intercept(request, answer)` may return another `{status, headers, body}`.
 */
export const startNullSpend = async (intercept = () => undefined) => {
  const [keyId, userId] = [randomUUID(), randomUUID()]
  const actions = new Map()
  const replays = new Map()
  const budgets = []
  const events = []
  const wrapped = (data, status = 200) => ({ status, body: { data } })
  const shown = ({ limit, id, ...budget }) => ({
    ...budget,
    entityId: (PREFIX[budget.entityType] ?? "") + budget.entityId,
  })
  const isOwn = ({ entityId }) => entityId === keyId || entityId === userId

  const create = ({ agentId, actionType, payload, metadata = null, expiresInSeconds = 3600 }) => {
    if (!agentId) return invalid("agentId")
    if (!ACTION_TYPES.includes(actionType)) return invalid("actionType")
    if (!Number.isInteger(expiresInSeconds)) return invalid("expiresInSeconds")
    const id = `ns_act_${randomUUID()}`
    const expiresAt = new Date(Date.now() + (expiresInSeconds || 604_800) * 1000).toISOString()
    const blanks = { approvedAt: null, rejectedAt: null, executedAt: null, result: null, errorMessage: null }
    actions.set(id, {
      id,
      agentId,
      actionType,
      status: "pending",
      payload,
      metadata,
      createdAt: new Date().toISOString(),
      expiresAt,
      ...blanks,
    })
    return wrapped({ id, status: "pending", expiresAt }, 201)
  }

  const answer = ({ method, url, headers, body }) => {
    const { pathname, searchParams } = new URL(url, "http://127.0.0.1")
    if (headers["x-nullspend-key"] !== NULLSPEND_KEY) return refusal(401, "authentication_required", "Invalid API key.")
    if (method === "POST" && pathname === "/api/actions") {
      const reply = replays.get(headers["idempotency-key"]) ?? create(JSON.parse(body))
      if (reply.status === 201) replays.set(headers["idempotency-key"], reply)
      return reply
    }
    if (pathname.startsWith("/api/actions/")) {
      const id = pathname.slice("/api/actions/".length)
      if (!/^ns_act_[0-9a-f-]{36}$/.test(id)) return invalid("id")
      const action = actions.get(id)
      if (action?.status === "pending" && Date.parse(action.expiresAt) <= Date.now()) action.status = "expired"
      return action ? wrapped(action) : refusal(404, "not_found", "Action not found.")
    }
    if (pathname === "/api/auth/introspect") return { body: { userId: `ns_usr_${userId}`, keyId: `ns_key_${keyId}` } }
    if (pathname === "/api/budgets")
      return wrapped(
        budgets.map((budget) => ({ ...shown(budget), id: budget.id, maxBudgetMicrodollars: budget.limit })),
      )
    if (pathname === "/api/budgets/status")
      return {
        body: {
          entities: budgets.filter(isOwn).map((budget) => ({ ...shown(budget), limitMicrodollars: budget.limit })),
        },
      }
    if (pathname === "/api/cost-events")
      return { body: { data: events.toReversed().slice(0, Number(searchParams.get("limit"))), cursor: null } }
    if (pathname !== "/api/cost-events/summary") return refusal(404, "not_found", "No such route.")
    const totalCostMicrodollars = events.reduce((sum, event) => sum + event.costMicrodollars, 0)
    return wrapped({
      totals: { totalCostMicrodollars, totalRequests: events.length, period: searchParams.get("period") },
      models: grouped(events, ["provider", "model"], ["inputTokens", "outputTokens"]).slice(0, 100),
      providers: grouped(events, ["provider"], []).slice(0, 25),
    })
  }

  const server = await standIn(async (request, response) => {
    request.atMs = Date.now()
    const { status = 200, headers, body } = (await intercept(request, () => answer(request))) ?? answer(request)
    return response
      .writeHead(status, { "content-type": "application/json", ...headers })
      .end(typeof body === "string" ? body : JSON.stringify(body))
  })
  onTestFinished(server.stop)

  return {
    ...server,
    keyId,
    userId,
    actions,
    /** `entityId` defaults to the caller's own key or user. */
    budget: ({ entity_type: entityType, entity_id, limit, policy = "strict_block", reset_interval = null }) => {
      const entityId = entity_id ?? { api_key: keyId, user: userId }[entityType]
      const id = `ns_bgt_${randomUUID()}`
      budgets.push({
        id,
        entityType,
        entityId,
        limit: limit * 1e6,
        spendMicrodollars: 0,
        policy,
        resetInterval: reset_interval,
      })
      return { id }
    },
    report: (costs) => {
      for (const each of costs) {
        events.push({ durationMs: null, ...each, createdAt: new Date().toISOString() })
        for (const budget of budgets.filter(isOwn)) budget.spendMicrodollars += each.costMicrodollars
      }
    },
    approve: (id, amountUsd) => {
      const action = actions.get(id)
      if (action.actionType === "budget_increase") {
        const { entityType, entityId, requestedAmountMicrodollars } = action.payload
        const budget = budgets.find((each) => each.entityType === entityType && each.entityId === entityId)
        if (budget === undefined) throw new Error("budget_entity_not_found")
        budget.limit += amountUsd === undefined ? requestedAmountMicrodollars : amountUsd * 1e6
      }
      Object.assign(action, { status: "approved", approvedAt: new Date().toISOString() })
    },
    reject: (id) => Object.assign(actions.get(id), { status: "rejected", rejectedAt: new Date().toISOString() }),
  }
}
