import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AllowlistBody, MintBody } from "../../../core/scoring/public/free-keys.ts"
import { ScoreBody } from "../../../core/scoring/request.ts"
import type { DeploymentSettings } from "../../../ports/deployment.ts"
import { isRecord, optional } from "../../../ports/model/fields.ts"
import { failureReply } from "../http/message.ts"
import { answerAllowlist, answerMint, answerQuota, answerScore, type Visit } from "../http/public.ts"
import type { Handled, Services } from "../http/route.ts"
import type { Outcome, Tool, ToolInfo } from "./tool.ts"

/** Who is calling, given the `api_key` argument to fall back on. */
export class Visiting extends Context.Tag("spendgate/mcp/Visiting")<Visiting, (apiKeyArgument?: unknown) => Visit>() {}

const apiKey = optional(Schema.String, "Your key, if it cannot be sent as a header.")

/** These tools act as their REST routes do, so arguments go through the same parsing, aliases and all. */
const actingAs = (
  info: ToolInfo,
  answer: (visit: Visit, args: unknown) => Handled<NonNullable<Outcome["rest"]>>,
): Tool<Services | Visiting> => ({
  ...info,
  run: Effect.fnUntraced(function* ({ args }) {
    const visit = (yield* Visiting)(isRecord(args) && args.api_key)
    const rest = yield* Effect.catchAll(answer(visit, args), failureReply)
    const isError = rest.status >= 400
    const content = [{ type: "text" as const, text: rest.body }]
    return {
      rest,
      result: isError ? { content, isError } : { content, structuredContent: JSON.parse(rest.body), isError },
    }
  }),
})

export const scoreTool = actingAs(
  {
    name: "score_spend",
    title: "Score a spend",
    description:
      "Get a second opinion on a payment before you make it: a score from 0 to 100, and a verdict of approve, ask_human or block. It holds no money and checks no stored budget, so where you have authorize_spend, use that to pay. Rewording the purpose never changes the result.",
    input: Schema.Struct({ ...ScoreBody.fields, api_key: apiKey }),
  },
  answerScore,
)

const quotaTool = actingAs(
  {
    name: "get_quota",
    title: "Check the scoring quota",
    description:
      "See how many free scores are left today, and what one costs after that. Call it when score_spend asks for payment. It is free.",
    input: Schema.Struct({ api_key: apiKey }),
    readOnly: true,
  },
  answerQuota,
)

const mintTool = actingAs(
  {
    name: "get_api_key",
    title: "Get a free key",
    description:
      "Get a free key, which has a larger daily quota of scores. Call it only if you have no key. The key is shown once, so save it. It cannot spend or reach any budget.",
    input: MintBody,
  },
  (visit, args) => answerMint(visit, isRecord(args) && typeof args.label === "string" ? args : {}),
)

const allowlistTool = actingAs(
  {
    name: "set_wallet_allowlist",
    title: "Set the allowed wallets",
    description:
      "Replace the list of wallets that your key may pay from. Call it once, when you are set up with a wallet; after that, a spend whose from_wallet is not listed is blocked.",
    input: AllowlistBody,
    idempotent: true,
  },
  answerAllowlist,
)

export const publicTools = [scoreTool, quotaTool, mintTool, allowlistTool]

/** For callers who already have a key, as all must on an internal deployment. */
export const keyedTools = publicTools.filter((tool) => tool !== mintTool)

export const scoringToolsOf = ({ internal }: DeploymentSettings) => (internal ? keyedTools : publicTools)
