import { once } from "node:events"
import { connect } from "node:net"
import fc from "fast-check"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { HOSTS, OWNER_KEY } from "../support/hosts.ts"
import { LONG, queryOn, recount } from "./recount.ts"

/** As JSON text, since some of it cannot be built as a value, or would not survive being written out. */
const JUNK = [
  "null",
  "true",
  "-1",
  "-0",
  "1e308",
  "1e999",
  "-1e-400",
  '""',
  '" "',
  '"0x10"',
  '"1e999999999"',
  '"NaN"',
  "[]",
  "{}",
  "[null]",
  '[["a"]]',
  '"\\u0000"',
  '"a\\u0000b"',
  '"\\ud800"',
  '"x\\udc00\\ud800"',
  '"\\u001b[2J\\r\\nSet-Cookie: a=b"',
  '"__proto__"',
  '"constructor"',
  '"\'); DROP TABLE spends; --"',
  '{"__proto__":{"amount":5,"frozen":true}}',
  '{"constructor":{"prototype":1}}',
  '{"toString":1,"valueOf":1}',
  '{"length":1e9}',
  `${"[".repeat(3000)}${"]".repeat(3000)}`,
  `${'{"a":'.repeat(2000)}1${"}".repeat(2000)}`,
  JSON.stringify("é".repeat(5000)),
  JSON.stringify(`https://${"a.".repeat(1000)}com`),
]

const TEXT_JUNK = [
  "%00",
  "%ff%fe",
  "%ED%A0%80",
  "__proto__",
  "..%2f..",
  "1e308",
  "-1",
  "%7B%22id%22%3A%5B%5D%7D",
  "%",
  "a".repeat(150),
  "a".repeat(3000),
]

/** Values that get a request past its other fields, so that the junk is what is judged. None of them moves money. */
const SOUND = {
  amount: 0,
  limit: 1000,
  label: "x",
  entity_type: "org",
  reason: "x",
  name: "x",
  effect: "approve",
  frozen: false,
  email: "a@example.com",
  allowed_wallets: [],
  actionType: "x",
  payload: {},
  summary: "x",
  agentId: "x",
  actionId: "x",
  spend_id: "x",
  status: "executing",
  timeoutSeconds: 0,
  provider: "x",
  model: "x",
  inputTokens: 0,
  outputTokens: 0,
  costMicrodollars: 0,
  events: [],
  messages: [],
}

const bodiesFor = ({ properties = {}, required = [] }) => {
  const open = Object.keys(properties).length === 0
  const names = open
    ? ["model", "messages", "input", "max_tokens", "n", "stream", "tools", "method", "params", "id"]
    : Object.keys(properties)
  const sound = names.filter((name) => name in SOUND && (open || required.includes(name) || name === "timeoutSeconds"))
  const withJunk = ([name, junk]) =>
    `{${[...sound.filter((each) => each !== name).map((each) => `"${each}":${JSON.stringify(SOUND[each])}`), `"${name}":${junk}`].join()}}`
  // Junk for a wait is left out where it could mean "use the default", which is a long wait and no fault.
  const fields = fc
    .tuple(fc.constantFrom(...names, "__proto__"), fc.constantFrom(...JUNK))
    .filter(([name, junk]) => name !== "timeoutSeconds" || junk !== "null")
  return fc.oneof({ weight: 6, arbitrary: fields.map(withJunk) }, fc.constantFrom(...JUNK, "{", "\0", '{"amount":1'))
}

/** Who may use each route, written out apart from the declarations that enforce it. The first match counts. */
const WHO_MAY = [
  // Signing in and out are for the dashboard's own pages, and these requests come from none.
  [/^(POST|DELETE) \/v1\/admin\/session$/, []],
  // These only decline a WebSocket.
  [/^GET \/v1\/(responses|realtime)$/, ["nobody", "stranger", "free", "agent", "owner"]],
  [/^\w+ \/v1\/admin\//, ["owner"]],
  [/^\w+ \/v1\/(spends|chat|responses|embeddings|messages|models)/, ["agent"]],
  [/^POST \/api\/slack\/callback$/, []],
  [/^\w+ (\/nullspend-mcp)?\/api\//, ["agent"]],
  [/^POST \/v1\/wallet-allowlist$/, ["free", "agent"]],
  [/^(POST \/v1\/score|GET \/v1\/quota)$/, ["nobody", "free", "agent", "owner"]],
  [
    /^\w+ \/(health|mcp|llms|openapi|\.well-known|v1\/(policy|keys|waitlist))/,
    ["nobody", "stranger", "free", "agent", "owner"],
  ],
]

describe.each(HOSTS)("on $name", ({ name: host, start }) => {
  let server
  let keys
  let operations
  let ids
  let balances
  beforeAll(async () => {
    server = await start({
      ANON_DAILY_LIMIT: "100000",
      OPENAI_API_KEY: "sk-test",
      ANTHROPIC_API_KEY: "sk-test",
      SLACK_SIGNING_SECRET: "secret",
      SPENDGATE_MCP_WAIT_SECONDS: "0",
    })
    const agent = await server.agent({ limit: 100 })
    await agent.spend(2)
    await agent.post(`/v1/spends/${(await agent.spend(1)).spend_id}/settle`)
    ids = [(await agent.spend(0)).spend_id, (await agent.spend(20)).action_id]
    keys = {
      nobody: undefined,
      stranger: `sg_live_${"0".repeat(64)}`,
      free: (await server.call("POST", "/v1/keys")).body.api_key,
      agent: agent.key,
      owner: OWNER_KEY,
    }
    balances = () =>
      server.owner("GET", `/budgets/${agent.budget.id}`).then(({ spent, held, remaining }) => [spent, held, remaining])
    const { paths, components } = (await server.call("GET", "/openapi.json")).body
    operations = Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, { requestBody, parameters, "x-access": access }]) => {
        const schema = requestBody?.content["application/json"]?.schema ?? {}
        return {
          path,
          method: method.toUpperCase(),
          access,
          parameters,
          schema: components.schemas[schema.$ref?.split("/").at(-1)] ?? schema,
        }
      }),
    )
  })
  afterAll(() => server.stop())

  const expectUntouched = async () => {
    expect(await balances()).toEqual([1, 2, 97])
    await recount(queryOn(server))
  }
  const sample = (arbitrary, short) => fc.sample(arbitrary, { seed: 8, numRuns: LONG ? short * 15 : short })

  it("every route admits exactly the roles in the table", async () => {
    expect(operations.length).toBeGreaterThan(60)
    for (const { method, path } of operations) {
      const route = `${method} ${path}`
      const admitted = []
      for (const [role, key] of Object.entries(keys)) {
        const body =
          method === "GET" ? undefined : path.match(/score|allowlist/) ? { amount: 0, allowed_wallets: [] } : "[]"
        const { status } = await server.call(method, path.replace("{id}", "none"), { key, body })
        if (status !== 401 && status !== 403) admitted.push(role)
      }
      expect(admitted, route).toEqual(WHO_MAY.find(([pattern]) => pattern.test(route))?.[1])
    }
  }, 180_000)

  it("junk at any route gives no 500, and moves no money", async () => {
    for (const { method, path, access, parameters, schema } of operations) {
      const query = fc.tuple(
        fc.constantFrom("", "", ...parameters.filter((each) => each.in === "query").map((each) => each.name)),
        fc.constantFrom(...TEXT_JUNK),
      )
      const requests = fc.tuple(bodiesFor(schema), fc.constantFrom(...ids, ...ids, ...ids, ...TEXT_JUNK), query)
      for (const [body, id, [parameter, value]] of sample(requests, method === "GET" ? 5 : 14)) {
        const target = path.replace("{id}", id) + (parameter && `?${parameter}=${value}`)
        const reply = await server.call(method, target, {
          key: keys[access === "owner" ? "owner" : "agent"],
          body: method === "GET" ? undefined : body,
        })
        // The proxy's upstream is a closed port, which is a 502.
        expect(
          reply.status < 500 || reply.status === 502,
          `${reply.status} from ${method} ${target.slice(0, 200)} ${body.slice(0, 300)}\n${server.logs().slice(-600)}`,
        ).toBe(true)
      }
    }
    await expectUntouched()
  }, 900_000)

  it("junk at any tool gives a result, and moves no money", async () => {
    const { tools } = (
      await server.call("POST", "/mcp", { key: keys.agent, body: { jsonrpc: "2.0", id: 1, method: "tools/list" } })
    ).body.result
    for (const { name, inputSchema } of tools) {
      for (const args of sample(bodiesFor(inputSchema), 20)) {
        const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`
        const reply = await server.call("POST", "/mcp", { key: keys.agent, body })
        expect(reply.body.result !== undefined || reply.body.error.code === -32700, body.slice(0, 400)).toBe(true)
      }
    }
    await expectUntouched()
  }, 900_000)

  const open = async (path, length, start) => {
    const socket = connect(Number(new URL(server.url).port), "127.0.0.1").on("error", () => {})
    const key = keys[path.includes("admin") ? "owner" : "agent"]
    socket.write(
      `POST ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer ${key}\r\n${length}\r\n\r\n${start}`,
    )
    await once(socket, "connect")
    return socket
  }
  const statusFrom = async (socket) => {
    const [data] = await once(socket, "data")
    socket.destroy()
    return Number(data.toString().split(" ")[1])
  }

  it.each([
    ["/v1/spends", 413],
    ["/v1/score", 400],
    ["/mcp", 400],
    ["/v1/admin/budgets", 413],
    ["/v1/messages", 413],
  ])("%s refuses an oversize body without waiting for it", async (path, status) => {
    expect(await statusFrom(await open(path, "Content-Length: 40000000", "{"))).toBe(status)
  })

  it("stops reading a body of unstated length at the limit", async () => {
    expect(
      await statusFrom(await open("/v1/spends", "Transfer-Encoding: chunked", `5000\r\n${" ".repeat(0x5000)}\r\n`)),
    ).toBe(413)
  })

  it("is not held up by slow bodies, and acts on none that is cut off", async () => {
    const stalled = await Promise.all(
      Array.from({ length: 50 }, () => open("/v1/spends", "Content-Length: 100", '{"amount":0.5}')),
    )
    expect((await server.call("GET", "/health")).body.db).toBe("ok")
    // Cloudflare's edge, not the Worker, is what times out a slow client. Node's own timeout takes 30 s.
    if (LONG && host === "Node") expect(await statusFrom(stalled[0])).toBe(408)
    for (const socket of stalled) socket.destroy()
    await expectUntouched()
  })
})
