import { DEV_ACCOUNTS } from "../../../core/scoring/dev-accounts.ts"
import { KNOWN_SUFFIXES } from "../../../core/scoring/merchant.ts"
import { CATEGORY_BANDS, MAX_AMOUNT_PENALTY, THRESHOLDS, WEIGHTS } from "../../../core/scoring/v1.ts"
import { MAX_ALLOWED_WALLETS } from "../../../core/scoring/wallet.ts"
import { priceUsd } from "../../../core/x402/payment.ts"
import type { DeploymentSettings } from "../../../ports/deployment.ts"
import { BUNDLE_CLIENT, PAYCHECK_TIMEOUT_MS } from "../../wire/paycheck.ts"

/** Scoring policy v1 and this deployment's settings, as `/v1/policy` publishes them. */
export const publishedPolicy = (settings: DeploymentSettings) => ({
  policy_version: "1",
  micro_threshold_usd: settings.microThresholdUsd,
  ...THRESHOLDS,
  categories: Object.fromEntries(CATEGORY_BANDS),
  known_host_suffixes: KNOWN_SUFFIXES,
  anonymous_daily_limit: settings.anonymousDailyLimit,
  free_key_daily_limit: settings.keyDailyLimit,
  keys_per_day: settings.keysPerDay,
  price_usd: priceUsd(settings.payment),
  price_atomic: settings.payment.priceAtomic,
  asset: settings.payment.asset,
  asset_name: settings.payment.assetName,
  network: settings.payment.network,
  facilitator: settings.payment.facilitatorUrl,
  paid_configured: settings.payment.payTo !== null,
  scoring: {
    amount_penalty: `25 × log10(1 + amount), rounded, at most ${MAX_AMOUNT_PENALTY}`,
    ...WEIGHTS,
    known_merchant_hint:
      "The hint known_merchant removes the penalty for a missing or unknown merchant. It is not verified.",
    budget: `An amount above a supplied remaining budget is blocked, with a score of at most ${THRESHOLDS.budget_score_cap}.`,
    micro: `An amount below the micro threshold is approved, with a score of at least ${THRESHOLDS.micro_score_floor}, unless a budget, PayCheck or the wallet guard says otherwise.`,
    agent_id: "The agent id and the purpose are echoed, and never scored.",
  },
  paycheck: {
    url: settings.paycheckUrl,
    check: "POST /v1/check",
    target_field: "target",
    timeout_ms: PAYCHECK_TIMEOUT_MS,
    target: "The merchant's address or wallet, without any password, fragment or query other than wallet addresses.",
    local_allowlist: "A plain https address on a known host is not looked up.",
    transport:
      settings.paycheckUrl === null
        ? "Off: this deployment looks nothing up."
        : "A service binding where there is one, otherwise HTTP.",
    on_failure: "The spend is scored by the local rules alone, and detail.paycheck_error names the cause.",
    caller_billing: "The caller is never charged for a lookup, and none of its credentials are passed on.",
    verdicts: {
      trusted: "The merchant counts as known, unless anyone could rent its host.",
      unknown: "The local rules apply.",
      suspicious: `The merchant costs ${WEIGHTS.merchant_penalty.paycheck_suspicious} points.`,
      block: "The spend is blocked.",
    },
    attribution: {
      api_key_env: "PAYCHECK_API_KEY",
      bundle_secret_env: "BUNDLE_PROXY_SECRET",
      bundle_client: BUNDLE_CLIENT,
      bundle_client_note: "The word spendgate, in hex. Sent with the bundle secret when there is no API key.",
      anonymous: "With neither secret, lookups share PayCheck's anonymous allowance.",
    },
  },
  wallet_guard: {
    max_allowlist: MAX_ALLOWED_WALLETS,
    dev_accounts: DEV_ACCOUNTS,
    from_wallet: "The wallet that would pay. Without it the guard does nothing.",
    allowed_wallets: "The wallets that may pay. A request's list can only narrow the one stored on its key.",
    dev_wallet: "A public development account is blocked, even if listed.",
    unauthorized_wallet: "A wallet that is not on the list is blocked.",
    wallet_unverified: "With no list, approve becomes ask_human.",
    payment_source: "What the guard found. Its signature covers no amount or merchant, so it approves no spend.",
  },
})
