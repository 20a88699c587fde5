import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { Address, LocalAccount } from "viem"
import { field, Seconds, Tags, Whole } from "../../../ports/model/fields.ts"
import { parser } from "../../../ports/model/parser.ts"
import { makeCall } from "../client/call.ts"
import { type DecisionOutput, type Gate, remoteGate, type SpendInput } from "../client/gate.ts"
import { Asset, NETWORK, Network, USDC } from "./assets.ts"
import type { PaymentStore } from "./open-payments.ts"

export interface GuardOptions {
  /** The account that holds the key. Keep it from the agent. */
  readonly account: LocalAccount
  /** A SpendGate server and an agent key, or a gate in this process. */
  readonly gate: Gate | { readonly url: string; readonly key: string }
  /** A JSON-RPC URL for each network, by CAIP-2 id. Without one, every signature counts as spent. */
  readonly rpcUrls?: Readonly<Record<string, string>>
  /** Sent with every spend. The category is `api_call` unless given. */
  readonly spend?: Pick<SpendInput, "agent_id" | "session_id" | "customer" | "category" | "purpose" | "tags">
  /** How long to wait for a human (300). */
  readonly waitSeconds?: number
  /** Told when a human has been asked. */
  readonly onAsk?: (decision: DecisionOutput) => unknown
  /** The longest that a signature may stay valid (600). */
  readonly maxLifetimeSeconds?: number
  /** Dollar tokens to accept beside USDC. */
  readonly assets?: ReadonlyArray<typeof Asset.Encoded>
  /** The only networks to pay on. By default, all that have a known asset. */
  readonly networks?: ReadonlyArray<string>
  /** Methods of the account to pass through. The gate never sees what they sign. */
  readonly unguarded?: ReadonlyArray<"signMessage" | "signTransaction">
  /** Where open payments are kept, so that another run can close them. By default, memory. */
  readonly store?: PaymentStore
  /** Reaches sellers. By default, the global `fetch`. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>
}

const Url = field(Schema.String, "must be a URL that starts with http:// or https://", (text) =>
  /^https?:\/\//i.test(text.trim()) && URL.canParse(text.trim()) ? text.trim() : undefined,
)

const Callback = Schema.Unknown.pipe(Schema.filter((value) => typeof value === "function" || "must be a function"))

const withMethods = (rule: string, ...names: Array<string>) =>
  Schema.Unknown.pipe(
    Schema.filter((value) => names.every((name) => typeof Object(value)[name] === "function") || rule),
  )

const Label = Schema.optional(Schema.String)

// A misspelt option would silently drop a limit, so unknown ones are errors.
const Options = Schema.Struct({
  account: withMethods("must be a viem local account, such as privateKeyToAccount gives", "signTypedData"),
  gate: Schema.Unknown,
  rpcUrls: Schema.optional(
    Schema.Record({ key: Schema.String, value: Url }).pipe(
      Schema.filter(
        (urls) =>
          Object.keys(urls).every((key) => NETWORK.test(key)) || "must be keyed by CAIP-2 id, such as eip155:8453",
      ),
    ),
  ),
  spend: Schema.optional(
    Schema.Struct({
      agent_id: Label,
      session_id: Label,
      customer: Label,
      category: Label,
      purpose: Label,
      tags: Schema.optional(
        Tags.pipe(
          Schema.filter((tags) => Object.keys(tags).length <= 7 || "must have at most 7 tags; the guard adds 3"),
        ),
      ),
    }),
  ),
  waitSeconds: Schema.optional(Seconds(86_400)),
  onAsk: Schema.optional(Callback),
  maxLifetimeSeconds: Schema.optional(Whole(10, 86_400)),
  assets: Schema.optional(Schema.Array(Asset)),
  networks: Schema.optional(Schema.Array(Network)),
  unguarded: Schema.optional(Schema.Array(Schema.Literal("signMessage", "signTransaction"))),
  store: Schema.optional(withMethods("must have set, delete and values, as a Map does", "set", "delete", "values")),
  fetch: Schema.optional(Callback),
})

const parseOptions = parser(Options)
const parseRemote = parser(Schema.Struct({ gate: Schema.Struct({ url: Url, key: Schema.String }) }))

const orThrow = <A>(parsed: Either.Either<A, { readonly message: string }>) =>
  Either.getOrThrowWith(parsed, ({ message }) => new TypeError(`guardWallet: ${message}`))

const isGate = (gate: GuardOptions["gate"]): gate is Gate => typeof Object(gate).authorize === "function"

export const settingsOf = (options: GuardOptions) => {
  const parsed = orThrow(parseOptions(options))
  const { account, gate } = options
  return {
    account,
    payer: account.address.toLowerCase() as Address,
    gate: isGate(gate) ? gate : remoteGate(makeCall(orThrow(parseRemote({ gate })).gate)),
    rpcUrls: parsed.rpcUrls ?? {},
    spend: parsed.spend ?? {},
    waitMs: (parsed.waitSeconds ?? 300) * 1000,
    onAsk: options.onAsk,
    maxLifetimeSeconds: parsed.maxLifetimeSeconds ?? 600,
    assets: [...USDC, ...(parsed.assets ?? [])].filter(({ network }) => parsed.networks?.includes(network) ?? true),
    unguarded: parsed.unguarded ?? [],
    store: options.store,
    fetch: options.fetch ?? ((url: string, init: RequestInit) => fetch(url, init)),
  }
}

export type Settings = ReturnType<typeof settingsOf>
