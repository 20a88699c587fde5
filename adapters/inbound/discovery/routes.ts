import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Reports } from "../../../core/reports/service.ts"
import { priceUsd, requirementOf } from "../../../core/x402/payment.ts"
import { Deployment, type DeploymentSettings } from "../../../ports/deployment.ts"
import { AnyObject } from "../../wire/common.ts"
import { type Incoming, json, type Reply } from "../http/message.ts"
import { PAID_RESOURCE } from "../http/overage.ts"
import { open } from "../http/public.ts"
import type { Route } from "../http/route.ts"
import { scoringToolsOf } from "../mcp/public-tools.ts"
import { annotationsOf, CAPABILITIES, instructionsOf, SERVER_INFO } from "../mcp/tool.ts"
import { llmsFullText, llmsText } from "./llms.ts"
import { publishedPolicy } from "./policy.ts"

/** The cause that a host gives when it has no database at all. */
export const NO_DATABASE = "no database is bound as DB"

const Health = Schema.Struct({
  ok: Schema.Boolean,
  service: Schema.String,
  db: Schema.Literal("ok", "missing", "error"),
  paid_configured: Schema.Boolean,
})

const health = Effect.gen(function* () {
  const db = yield* Effect.match(Reports.ping(), {
    onSuccess: () => "ok",
    onFailure: ({ cause }) => (String(cause).includes(NO_DATABASE) ? "missing" : "error"),
  })
  return json(200, { ok: true, service: "spendgate", db, paid_configured: (yield* Deployment).payment.payTo !== null })
})

const TEXT = "text/plain; charset=utf-8"

const from = (render: (settings: DeploymentSettings, origin: string) => object | string) => (incoming: Incoming) =>
  Effect.map(Deployment, (settings): Reply => {
    const body = render(settings, incoming.origin)
    return typeof body === "string" ? { status: 200, headers: { "Content-Type": TEXT }, body } : json(200, body)
  })

const mcpCard = from((settings, origin) => ({
  serverInfo: { name: SERVER_INFO.name, title: SERVER_INFO.title, version: SERVER_INFO.version },
  description: SERVER_INFO.description,
  documentationUrl: `${origin}/llms.txt`,
  transport: { type: "streamable-http", endpoint: "/mcp" },
  capabilities: CAPABILITIES,
  authentication: settings.internal
    ? { required: true, schemes: ["bearer"] }
    : { required: false, schemes: ["bearer", "x402"] },
  instructions: instructionsOf(settings),
  tools: scoringToolsOf(settings).map((tool) => ({
    name: tool.name,
    title: tool.title,
    description: tool.description,
    annotations: annotationsOf(tool),
  })),
}))

const x402Card = from(({ payment }, origin) => ({
  x402Version: 2,
  facilitator: payment.facilitatorUrl,
  configured: payment.payTo !== null,
  payTo: payment.payTo,
  resources: [
    {
      resource: `${origin}/v1/score`,
      type: "http",
      method: "POST",
      x402Version: 2,
      description: PAID_RESOURCE,
      accepts: payment.payTo === null ? [] : [requirementOf(payment, payment.payTo)],
      lastUpdated: "2026-12-25T00:00:00.000Z",
    },
  ],
}))

/** The given routes, and those that describe them. */
export const withDiscovery = (routes: ReadonlyArray<Route>, internal = false): ReadonlyArray<Route> => {
  let document: object | undefined
  const openApi = Effect.fnUntraced(function* ({ origin }: Incoming) {
    // Loaded on first use, since few requests want it and every start would pay for it.
    document ??= (yield* Effect.promise(() => import("./openapi.ts"))).openApiFor(
      // OpenAPI has no way to write a wildcard.
      described.map(({ endpoint }) => endpoint).filter(({ path }) => !path.endsWith("*")),
    )
    const { payment, paycheckUrl } = yield* Deployment
    const { network, asset, facilitatorUrl: facilitator } = payment
    const extension = {
      price_usd: priceUsd(payment),
      network,
      asset,
      facilitator,
      paid_configured: payment.payTo !== null,
      paycheck_url: paycheckUrl,
    }
    return json(200, { ...document, servers: [{ url: origin }], "x-spendgate": extension })
  })
  const [object, text] = [{ reply: AnyObject }, { contentType: TEXT }]
  const described: ReadonlyArray<Route> = [
    open("health", "GET", "/health", "Always 200; db says whether storage answers.", { reply: Health }, () => health),
    open(
      "getPolicy",
      "GET",
      "/v1/policy",
      "Scoring policy v1, and this deployment's allowances and price.",
      object,
      from(publishedPolicy),
    ),
    ...routes,
    open("getOpenApi", "GET", "/openapi.json", "This document.", object, openApi),
    open("getLlmsText", "GET", "/llms.txt", "The service in brief, for models.", text, from(llmsText)),
    open(
      "getLlmsFullText",
      "GET",
      "/llms-full.txt",
      "The same, with the scoring rules and how to pay.",
      text,
      from(llmsFullText),
    ),
    open("getMcpCard", "GET", "/.well-known/mcp", "The MCP server's card.", object, mcpCard),
    open("getMcpCardJson", "GET", "/.well-known/mcp.json", "The MCP server's card.", object, mcpCard),
    ...(internal
      ? []
      : [open("getX402Card", "GET", "/.well-known/x402", "What can be paid for with x402.", object, x402Card)]),
  ]
  return described
}
