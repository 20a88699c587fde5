import type { DeploymentSettings } from "../../../ports/deployment.ts"
import { agentTools } from "../mcp/agent-tools.ts"
import { scoringToolsOf } from "../mcp/public-tools.ts"
import type { ToolInfo } from "../mcp/tool.ts"
import { publishedPolicy } from "./policy.ts"

const names = (tools: ReadonlyArray<ToolInfo>) => tools.map(({ name }) => `\`${name}\``).join(", ")

const pairs = (values: object) =>
  Object.entries(values)
    .map(([name, value]) => `${name} ${value}`)
    .join(", ")

const allowances = (settings: DeploymentSettings) => {
  const policy = publishedPolicy(settings)
  const overage = policy.paid_configured
    ? `After that a score costs $${policy.price_usd} in USDC on ${policy.network}, paid with x402.`
    : `This deployment takes no payments (the listed price is $${policy.price_usd}), so after that, wait for midnight UTC.`
  return `With a free key or none, you can ask for a score, which is advice.
${policy.anonymous_daily_limit} scores a day with no key, and ${policy.free_key_daily_limit} with a free key. ${overage} Agent keys are unmetered.`
}

export const llmsText = (settings: DeploymentSettings, origin: string): string => {
  const { internal } = settings
  return `# SpendGate

> The spend gate for AI agents. Before an agent pays, it scores the spend, holds it against budgets, and asks a human when needed.

## When to call

Call it before any payment: a purchase, a paid API, a transfer. Do not call it for anything free.
With an agent key from this deployment's owner, use the gate.

## Verdicts

- \`approve\`: go ahead.
- \`ask_human\`: do not pay until a person has confirmed it.
- \`block\`: do not pay. Rewording the purpose changes nothing.

## Allowances and price

${internal ? "This deployment is not open to the public. Every call needs a key from its owner, and none is metered." : allowances(settings)}

## API

- [Score](${origin}/v1/score): POST \`{"amount": 4, "category": "api_call", "merchant": "api.openai.com"}\`
- [Gate](${origin}/v1/spends): POST the same with an agent key; then POST to \`/v1/spends/{id}/settle\` or \`/release\`
- [Quota](${origin}/v1/quota): GET${internal ? "" : `\n- [Free key](${origin}/v1/keys): POST; the key is shown once`}
- [Scoring policy](${origin}/v1/policy)
- [OpenAPI](${origin}/openapi.json)
- [Scoring rules${internal ? "" : " and paying"}](${origin}/llms-full.txt)

## MCP

Streamable HTTP at ${origin}/mcp.
${internal ? "With any key" : "For anyone"}: ${names(scoringToolsOf(settings))}.
With an agent key as a Bearer token: ${names(agentTools)}.

## Categories

${Object.entries(publishedPolicy(settings).categories)
  .map(([name, band]) => `- \`${name}\`: ${band} risk`)
  .join("\n")}
`
}

const PAYING = `
## Paying for a score

1. Past the allowance, the answer is 402, with an x402 v2 challenge in the \`PAYMENT-REQUIRED\` header.
2. Sign its one requirement, and send the same request again with the \`PAYMENT-SIGNATURE\` header.
3. The score comes with a \`PAYMENT-RESPONSE\` receipt. The same payment and request give the same score again, free.
4. On 502, send the same payment again. Do not sign another: the first may already have settled.
`

export const llmsFullText = (settings: DeploymentSettings, origin: string): string => {
  const { scoring, ...policy } = publishedPolicy(settings)
  return `${llmsText(settings, origin)}
## Scoring rules

A score starts at 100, and loses:

- Amount: ${scoring.amount_penalty}.
- Merchant: ${pairs(scoring.merchant_penalty)}.
- Category: ${pairs(scoring.category_penalty)}.
- Currency: ${pairs(scoring.currency_penalty)}.
- Hints ${scoring.hints_up.join(", ")}: ${scoring.hint_up_each} each, at most ${scoring.hint_up_cap}.

Hints ${scoring.hints_down.join(", ")} give back ${scoring.hint_down_each} each, at most ${scoring.hint_down_cap}; the gate ignores them.
${policy.approve_min_score} or more is approve, ${policy.ask_human_min_score} or more is ask_human, and less is block.
${scoring.budget} ${scoring.micro} The micro threshold is $${policy.micro_threshold_usd}.
${settings.internal ? "" : PAYING}`
}
