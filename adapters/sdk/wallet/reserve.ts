import { formatUnits } from "viem"
import { SpendGateError } from "../client/call.ts"
import type { DecisionOutput, Gate, SpendInput } from "../client/gate.ts"
import type { Terms } from "./assets.ts"
import { PaymentDenied } from "./denial.ts"
import type { Settings } from "./options.ts"
import { pause } from "./pause.ts"

/** Reverse proxies commonly cut a silent request at 60 s. */
const WAIT_SLICE_MS = 50_000
const ANSWER_MS = 15_000
const TRIES = 3

/** The spend's idempotency key makes it safe to repeat a call whose answer was lost. */
const ask = async (gate: Gate, spend: SpendInput, waitMs: number, signal?: AbortSignal): Promise<DecisionOutput> => {
  for (let tries = 1; ; tries++) {
    const timeout = AbortSignal.timeout(Math.ceil(waitMs) + ANSWER_MS)
    try {
      const either = signal === undefined ? timeout : AbortSignal.any([signal, timeout])
      return await gate.authorize({ ...spend, wait_seconds: waitMs / 1000 }, { signal: either })
    } catch (error) {
      signal?.throwIfAborted()
      const failure = timeout.aborted
        ? new SpendGateError(0, "unreachable", "SpendGate did not answer in time.")
        : error
      const passing = failure instanceof SpendGateError && (failure.status === 0 || failure.status >= 500)
      if (!passing || tries === TRIES) throw failure
      await pause(200 * tries, signal)
    }
  }
}

export interface Reservation {
  readonly terms: Terms
  /** The URL that asked for the payment or, with none, the payee. */
  readonly merchant: string
  readonly waitMs: number
  readonly signal?: AbortSignal | undefined
}

/** Holds the amount for one signature, or throws. `waited` says that time has passed, and the world may have changed. */
export const reserve = async (settings: Settings, { terms, merchant, waitMs, signal }: Reservation) => {
  const { asset, payee, amountAtomic } = terms
  const spend: SpendInput = {
    ...settings.spend,
    category: settings.spend.category ?? "api_call",
    source: "x402",
    amount: formatUnits(amountAtomic, asset.decimals),
    currency: asset.symbol,
    merchant,
    from_wallet: settings.payer,
    // A human's approval is tied to the tags, so it cannot be spent on another chain, token or payee.
    tags: { ...settings.spend.tags, network: asset.network, asset: asset.address, payee },
    idempotency_key: `x402-${crypto.randomUUID()}`,
  }
  signal?.throwIfAborted()
  // Not abortable: a hold whose id we never learn could not be released.
  let decision = await ask(settings.gate, spend, 0)
  const waited = decision.verdict === "ask_human"
  if (waited) await settings.onAsk?.(decision)
  const endMs = Date.now() + waitMs
  for (let leftMs = waitMs; decision.verdict === "ask_human" && leftMs > 0; leftMs = endMs - Date.now()) {
    const sliceMs = Math.min(leftMs, WAIT_SLICE_MS)
    const soonestMs = Date.now() + Math.min(sliceMs, 1000)
    decision = await ask(settings.gate, { ...spend, action_id: decision.action_id ?? undefined }, sliceMs, signal)
    // A gate that is set not to wait must not be polled in a tight loop.
    if (decision.verdict === "ask_human") await pause(Math.max(0, soonestMs - Date.now()), signal)
  }
  if (decision.verdict === "approve" && typeof decision.spend_id === "string")
    return { spendId: decision.spend_id, waited }
  if (decision.verdict === "block") throw new PaymentDenied("blocked", decision.reasons, decision)
  if (decision.verdict !== "ask_human") throw new SpendGateError(0, "bad_reply", "The gate's answer is not a decision.")
  const next = `A human has yet to decide action ${decision.action_id}. Repeat the request to use the approval.`
  throw new PaymentDenied("approval_pending", [next, ...decision.reasons], decision)
}
