import { DEFAULT_DEPLOYMENT, type DeploymentSettings, type PaymentTerms } from "../../ports/deployment.ts"
import { decimalValue } from "../../ports/model/money.ts"
import { type Env, SetupError, secretSetting, setting, urlSetting } from "./env.ts"

/** The scoring API's own settings fall back to their defaults when malformed, as that API specifies. */
const lenient = (env: Env, name: string, fallback: number): number => {
  const value = decimalValue(setting(env, name) ?? "")
  return value >= 0 && Number.isFinite(value) ? value : fallback
}

const count = (env: Env, name: string, fallback: number) =>
  Math.min(Math.floor(lenient(env, name, fallback)), Number.MAX_SAFE_INTEGER)

const matching = (env: Env, name: string, pattern: RegExp) => setting(env, name)?.match(pattern)?.[0] ?? null

const paymentTerms = (env: Env, defaults: PaymentTerms): PaymentTerms => ({
  payTo: matching(env, "PAY_TO", /^0x[0-9a-fA-F]{40}$/),
  facilitatorUrl: urlSetting(env, "FACILITATOR_URL") ?? defaults.facilitatorUrl,
  network: setting(env, "NETWORK") ?? defaults.network,
  asset: setting(env, "ASSET") ?? defaults.asset,
  assetName: setting(env, "ASSET_NAME") ?? defaults.assetName,
  assetVersion: setting(env, "ASSET_VERSION") ?? defaults.assetVersion,
  priceAtomic: matching(env, "PRICE_ATOMIC", /^\d+$/)?.replace(/^0+(?=.)/, "") ?? defaults.priceAtomic,
})

const ownerKey = (env: Env): string | null => {
  const key = secretSetting(env, "SPENDGATE_OWNER_KEY")
  if (key !== null && (key.length < 24 || key.includes(" "))) {
    throw new SetupError(
      "SPENDGATE_OWNER_KEY must be 24 characters or more, with no spaces. `openssl rand -hex 32` makes a good one.",
    )
  }
  return key
}

const mcpWaitSeconds = (env: Env): number | null => {
  const text = setting(env, "SPENDGATE_MCP_WAIT_SECONDS")
  if (text === null) return null
  const seconds = decimalValue(text)
  if (!(seconds >= 0 && seconds <= 86_400))
    throw new SetupError("SPENDGATE_MCP_WAIT_SECONDS must be a number of seconds from 0 to 86400.")
  return seconds
}

const publicUrl = (env: Env): string | null => {
  const url = urlSetting(env, "PUBLIC_URL")
  if (url === null) return null
  const { origin, href } = new URL(url)
  if (href !== `${origin}/`)
    throw new SetupError("PUBLIC_URL must be an origin with no path, such as https://spend.example.com.")
  return origin
}

export type HostDefaults = Partial<Pick<DeploymentSettings, "paycheckUrl" | "maxWaitSeconds">>

export const readDeployment = (env: Env, host: HostDefaults = {}): DeploymentSettings => {
  const defaults = { ...DEFAULT_DEPLOYMENT, ...host }
  const paycheckOff = setting(env, "PAYCHECK_URL")?.toLowerCase() === "off"
  return {
    ownerKey: ownerKey(env),
    publicUrl: publicUrl(env),
    microThresholdUsd: lenient(env, "MICRO_THRESHOLD_USD", defaults.microThresholdUsd),
    anonymousDailyLimit: count(env, "ANON_DAILY_LIMIT", defaults.anonymousDailyLimit),
    keyDailyLimit: count(env, "KEY_DAILY_LIMIT", defaults.keyDailyLimit),
    keysPerDay: count(env, "KEYS_PER_DAY", defaults.keysPerDay),
    bundleSecret: secretSetting(env, "BUNDLE_PROXY_SECRET"),
    paycheckUrl: paycheckOff ? null : (urlSetting(env, "PAYCHECK_URL") ?? defaults.paycheckUrl),
    payment: paymentTerms(env, defaults.payment),
    mcpWaitSeconds: mcpWaitSeconds(env),
    maxWaitSeconds: defaults.maxWaitSeconds,
  }
}
