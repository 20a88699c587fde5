import type { Decision } from "./api.ts"
import { Facts, Said } from "./layout.tsx"
import { tagsText } from "./words.ts"

export const requestFacts = (request: Decision["request"]) => ({
  Merchant: request.merchant,
  Category: request.category,
  Currency: ["USD", "USDC"].includes(request.currency) ? null : request.currency,
  Model: request.model,
  Agent: request.agent_id,
  Session: request.session_id,
  Customer: request.customer,
  Tags: tagsText(request.tags),
  Hints: request.risk_hints.join(", "),
  Wallet: request.from_wallet,
})

export const AgentWords = ({ quote, facts }: { quote: string | null; facts: Readonly<Record<string, unknown>> }) =>
  !quote && Object.values(facts).every((fact) => fact == null || fact === "") ? null : (
    <figure class="agent-words">
      <figcaption>The agent's own words, unchecked</figcaption>
      {quote && (
        <blockquote>
          <Said text={quote} />
        </blockquote>
      )}
      <Facts facts={facts} />
    </figure>
  )
