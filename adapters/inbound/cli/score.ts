import { parseScoreRequest } from "../../../core/scoring/request.ts"
import { Scoring } from "../../../core/scoring/service.ts"
import { SpendGateError } from "../../sdk/client/call.ts"
import { presentCheck } from "../../wire/score.ts"
import { command, type Family } from "./command.ts"
import { EXIT } from "./failure.ts"
import { dollars, dollarsArgument, json, optional, repeated, text } from "./options.ts"
import { indented, show, usd } from "./output.ts"
import { penaltiesText } from "./penalties.ts"

const EXIT_CODES = { approve: 0, ask_human: EXIT.askHuman, block: EXIT.block }

const commaSeparated = (values: ReadonlyArray<string>) =>
  values.length === 0 ? undefined : values.flatMap((value) => value.split(","))

export const score: Family = [
  command(
    "score",
    {
      about:
        "Score one spend by policy v1, with no key, budget or record. Exits 0 for approve, 3 for ask_human, 4 for block.",
      examples: [
        "0.25 --merchant openai.com --category api_call",
        "'$1,200' --merchant cards.example --category gift_card --risk-hints new_payee --json",
      ],
      takes: {
        amount: dollarsArgument("amount", "US dollars, such as 5, '$5' or 1,000.50."),
        merchant: optional(text("merchant", "WHO", "Who is paid: a URL, domain, wallet address or name.")),
        category: optional(text("category", "KIND", "What kind of spend it is, such as api_call or gift_card.")),
        currency: optional(text("currency", "CODE", "What it is paid in (USDC). The amount is still in dollars.")),
        purpose: optional(text("purpose", "TEXT", "Why. It never changes the verdict.")),
        agent_id: optional(text("agent-id", "NAME", "The spending agent. It never changes the verdict.")),
        hints: repeated("risk-hints", "A,B", "What is known of the risk, such as new_payee or high_velocity."),
        daily_budget_remaining: optional(dollars("daily-budget-remaining", "More than this is blocked.")),
        monthly_budget_remaining: optional(dollars("monthly-budget-remaining", "More than this is blocked.")),
        from_wallet: optional(text("from-wallet", "0x…", "The wallet that would pay.")),
        wallets: repeated("allowed-wallets", "A,B", "The wallets that may pay."),
        json,
      },
    },
    async ({ hints, wallets, json, ...fields }, host) => {
      const lists = { risk_hints: commaSeparated(hints), allowed_wallets: commaSeparated(wallets) }
      const request = parseScoreRequest({ ...fields, ...lists })
      if (request._tag === "Left") throw new SpendGateError(400, request.left.code, request.left.message)
      const check = await host.using(null, ({ run }) =>
        run(Scoring.check(request.right, { key: null, nowMs: Date.now() })),
      )
      show(json, presentCheck(check), ({ verdict, score, detail, reasons, recommended_action }) => [
        `${verdict}: ${usd(detail.amount)} scores ${score} of 100${penaltiesText(detail.penalties)}`,
        ...indented(reasons),
        recommended_action,
      ])
      process.exitCode = EXIT_CODES[check.score.verdict]
    },
  ),
]
