// An app written against the release. It must compile, and print the same, on every later version.
import { Context, Effect, Either, Layer, Logger, LogLevel, Schema } from "effect"
import {
  type ApiKey,
  agentFor,
  authorizeSpend,
  type Change,
  Conflict,
  type DecisionOutput,
  DeliveryFailed,
  Deployment,
  deliverNotices,
  diffPolicies,
  embeddedGate,
  type Failure,
  Forbidden,
  type Gate,
  type GatePorts,
  GuardRefused,
  InvalidInput,
  Ledger,
  LimitReached,
  MerchantCheck,
  NotFound,
  NothingPaid,
  Notifier,
  Outbox,
  Owner,
  Policy,
  parseScoreRequest,
  Records,
  releaseSpend,
  type Standing,
  StorageUnavailable,
  type StoredEntry,
  scoreSpend,
  settleSpend,
  sweepOldHolds,
  Unauthorized,
  verifyPolicy,
  withSpend,
} from "spendgate"
import { createClient, SpendGateError } from "spendgate/client"
import { layerD1 } from "spendgate/d1"
import { backtest, layerMemory } from "spendgate/memory"
import { layerSqlite } from "spendgate/sqlite"
import { guardWallet, type OpenPayment, PaymentDenied } from "spendgate/x402"
import { privateKeyToAccount } from "viem/accounts"

const [url = "", ownerKey = "", file = ""] = process.argv.slice(2)
const say = (...values: unknown[]) => console.log(values.map((value) => JSON.stringify(value)).join(" "))

const commits: Change[] = []
const faults: Array<GuardRefused | StorageUnavailable> = []
const notices: string[] = []

/** The released ports and no others, each built from its released members alone. */
const portsOver = (store: Context.Context<Ledger | Records | Outbox>) => {
  const { standing, commit, decided, dropEndedCounters } = Context.get(store, Ledger)
  const { keyByHash, keys, fullestCounters, actions, spends, journal, journalAfter, totals, traces, secret } =
    Context.get(store, Records)
  const { lease, release } = Context.get(store, Outbox)
  return Context.make(Ledger, {
    standing: (query) => Effect.map(standing(query), (seen): Standing => ({ ...seen })),
    commit: (change) =>
      Effect.suspend(() => {
        const fault = faults.shift()
        return fault ? Effect.fail(fault) : Effect.tap(commit(change), () => void commits.push(change))
      }),
    decided,
    dropEndedCounters,
  }).pipe(
    Context.add(Records, {
      keyByHash,
      keys,
      fullestCounters,
      actions,
      spends,
      journal,
      journalAfter,
      totals,
      traces,
      secret,
    }),
    Context.add(Outbox, { lease, release }),
    Context.add(MerchantCheck, {
      check: (target) => Effect.succeed({ verdict: target.includes("casino") ? "block" : "unknown", error: null }),
    }),
    Context.add(Notifier, {
      channels: [
        { name: "app", send: ({ notice }) => Effect.sync(() => void notices.push(notice.type)) },
        { name: "broken", send: () => Effect.fail(new DeliveryFailed({ message: "down", permanent: false })) },
      ],
    }),
    Context.add(Deployment, {
      ownerKey: null,
      publicUrl: null,
      microThresholdUsd: 1,
      anonymousDailyLimit: 100,
      keyDailyLimit: 1000,
      keysPerDay: 20,
      bundleSecret: null,
      paycheckUrl: null,
      payment: {
        payTo: null,
        facilitatorUrl: "",
        network: "",
        asset: "",
        assetName: "",
        assetVersion: "",
        priceAtomic: "1",
      },
      mcpWaitSeconds: null,
      maxWaitSeconds: 1,
    }),
  )
}

/** Runs an operation with only the ports that its released type asked for. */
const given =
  <
    const Tags extends ReadonlyArray<
      typeof Ledger | typeof Records | typeof Outbox | typeof Notifier | typeof Deployment | typeof MerchantCheck
    >,
  >(
    ports: ReturnType<typeof portsOver>,
    ...tags: Tags
  ) =>
  <A, E>(effect: Effect.Effect<A, E, Context.Tag.Identifier<Tags[number]>>) => {
    const some = Context.unsafeMake<Context.Tag.Identifier<Tags[number]>>(
      new Map(tags.map(({ key }) => [key, ports.unsafeMap.get(key)])),
    )
    return Effect.runPromise(Effect.provide(effect, some))
  }

const codeOf = <A, R>(effect: Effect.Effect<A, Failure, R>) =>
  Effect.match(effect, { onSuccess: () => "ok", onFailure: ({ _tag, code }) => `${_tag} ${code}` })

const useGate = async (store: Context.Context<Ledger | Records | Outbox>) => {
  const ports = portsOver(store)
  const withLedger = given(ports, Ledger)
  const withRecords = given(ports, Ledger, Records)
  const atGate: <A, E>(effect: Effect.Effect<A, E, GatePorts>) => Promise<A> = given(
    ports,
    Ledger,
    Deployment,
    MerchantCheck,
  )
  const spend = { amount: 3, merchant: "api.openai.com", category: "api_call" }

  const made = await withLedger(Owner.createAgent({ label: "app", user: "ann", tags: { team: "ml" } }))
  const { id, prefix, createdAtMs } = await given(ports, Records, Deployment)(agentFor(made.key))
  const agent: ApiKey = {
    id,
    role: "agent",
    prefix,
    label: "app",
    user: "ann",
    tags: { team: "ml" },
    origin: "owner",
    frozen: false,
    allowedWallets: null,
    dailyLimit: null,
    createdAtMs,
    revokedAtMs: null,
  }
  const budget = await withRecords(Owner.createBudget({ entity_type: "org", limit: 5 }))
  await withRecords(Owner.createBudget({ entity_type: "customer", limit: 100 }))

  faults.push(new GuardRefused())
  say(await atGate(withSpend(Effect.succeed(42), { agent, spend, settle: () => ({ amount: 2.25 }) })))
  const unpaid = withSpend(Effect.fail(new NothingPaid({})), { agent, spend: { ...spend, amount: 1 } })
  say(
    (await atGate(Effect.flip(unpaid)))._tag,
    (await atGate(Effect.flip(withSpend(Effect.void, { agent, spend }))))._tag,
  )
  say((await atGate(authorizeSpend(agent, { amount: 0.5, merchant: "casino.example" }))).reason_codes[0])
  faults.push(new StorageUnavailable({ cause: "a test" }))
  say(await atGate(codeOf(authorizeSpend(agent, { ...spend, amount: 1 }))))

  say((await withRecords(Owner.updateBudget(budget.id, { limit: 500 }))).remaining)
  await withRecords(Owner.setPolicy({ rules: [{ name: "large", effect: "ask_human", amount_over: 10 }] }))
  const large = { ...spend, amount: 40, customer: "acme", idempotency_key: "large" }
  const asks = [
    await atGate(authorizeSpend(agent, large)),
    await atGate(authorizeSpend(agent, { ...spend, amount: 41 })),
  ]
  say((await withRecords(Owner.pendingActions())).data.map(({ amount }) => amount).sort())
  say((await withLedger(Owner.approve(asks[0]?.action_id ?? ""))).status)
  say((await withLedger(Owner.reject(asks[1]?.action_id ?? "", { reason: "no" }))).status)
  const { spend_id } = await atGate(authorizeSpend(agent, large))
  say((await atGate(authorizeSpend(agent, large))).replayed)
  say((await withLedger(settleSpend(agent, spend_id ?? "", { amount: 39 }))).amount)
  say(await withLedger(codeOf(releaseSpend(agent, spend_id ?? ""))))

  const gate: Gate = await atGate(embeddedGate(agent))
  say((await gate.release((await gate.authorize({ ...spend, amount: 0.5 })).spend_id ?? "")).status)
  say((await withRecords(Owner.budgets)).map(({ entity_type, spent, held }) => [entity_type, spent, held]))
  say((await withRecords(Owner.exposure(1))).hours, await withRecords(sweepOldHolds(1)))
  await withLedger(Owner.deleteBudget(budget.id))
  await withLedger(Owner.setFrozen(true))
  await withLedger(Owner.revokeKey(agent.id))
  await given(ports, Outbox, Notifier)(Logger.withMinimumLogLevel(deliverNotices(20), LogLevel.None))
  say(notices.splice(0))

  // Every commit has passed through the wrapper.
  const journal: ReadonlyArray<StoredEntry> = await withRecords(
    Effect.flatMap(Records, (all) => all.journalAfter(0, 100)),
  )
  const seen = commits.splice(0).map(({ entry }) => entry)
  say(seen.map(({ event }) => event.type))
  say(journal.map((entry) => entry.id).join() === seen.map((entry) => entry.id).join())
  const { decisions, differences } = await backtest(journal, {}, ({ was, would }) => say(was, would))
  say(decisions, differences)
}

for (const layer of [layerMemory({ maxWaitSeconds: 1 }), layerSqlite(file, { microThresholdUsd: 1 })]) {
  await Effect.runPromise(
    Effect.scoped(Effect.flatMap(Layer.build(layer), (store) => Effect.promise(() => useGate(store)))),
  )
}
const onD1: Layer.Layer<GatePorts | Records | Outbox> = layerD1({
  prepare: () => {
    throw new Error("no database")
  },
  batch: async () => [],
})
say(await Effect.runPromise(Effect.provide(codeOf(Owner.budgets), onD1)))

const policy: Policy = {
  version: 1,
  unattended_daily_limit: 25,
  on_low_score: "block",
  known_merchants: [],
  rules: [{ name: "small things", effect: "approve", amount_up_to: 10 }],
  expectations: [{ name: "cards", category: "gift_card", amount_over: 5, never: "approve" }],
}
say(Either.getOrThrow(verifyPolicy(policy)).breaches.map(({ name, amountMicros }) => [name, amountMicros]))
say(Either.getOrThrow(diffPolicies(Schema.decodeUnknownSync(Policy)({}), policy)).some(({ loosens }) => loosens))
say(scoreSpend(Either.getOrThrow(parseScoreRequest({ amount: 4, merchant: "openai", category: "api_call" }))).score)

const failures: Failure[] = [
  new InvalidInput({ code: "invalid_body", message: "" }),
  new Unauthorized({ code: "invalid_api_key", message: "" }),
  new Forbidden({ message: "" }),
  new NotFound({ code: "not_found", message: "" }),
  new Conflict({ code: "spend_closed", message: "" }),
  new LimitReached({ code: "too_many_pending", message: "" }),
]
say(failures.map(({ code }) => code))

const owner = createClient({ url, key: ownerKey })
const remote = createClient({ url, key: (await owner.call("POST /v1/admin/keys", { body: { label: "remote" } })).key })
const held = await remote.authorize({ amount: 0.25, merchant: "api.openai.com", category: "api_call" })
say((await remote.settle(held.spend_id ?? "", { amount: 0.2 })).status)
say((await owner.call("GET /v1/admin/spends", { query: { limit: 1 } })).data[0]?.amount)
say(
  await remote
    .call("GET /v1/admin/keys")
    .catch((error) => error instanceof SpendGateError && [error.status, error.code]),
)

const blocked: DecisionOutput = {
  verdict: "block",
  score: 0,
  reasons: ["The app says no."],
  reason_codes: ["rule_block"],
  recommended_action: "Stop.",
  checked_at: "2026-03-04T12:00:00.000Z",
  spend_id: null,
  action_id: null,
  replayed: false,
  budgets: [],
  max_amount: 0,
  retry_at: null,
}
const offer = {
  scheme: "exact",
  network: "eip155:8453",
  amount: "20000",
  asset: "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
  payTo: `0x${"cd".repeat(20)}`,
  maxTimeoutSeconds: 60,
  extra: { name: "USD Coin", version: "2" },
}
const challenge = { x402Version: 2, resource: { url: "https://seller.example/" }, accepts: [offer] }
const wallet = guardWallet({
  account: privateKeyToAccount(`0x${"11".repeat(32)}`),
  gate: {
    authorize: async ({ amount, source }) => {
      say(Number(amount), source)
      return blocked
    },
    settle: remote.settle,
    release: remote.release,
  },
  store: new Map<string, OpenPayment>(),
  fetch: async () =>
    new Response("{}", { status: 402, headers: { "payment-required": btoa(JSON.stringify(challenge)) } }),
})
say(await wallet.fetch("https://seller.example/").catch((error) => error instanceof PaymentDenied))
say((await wallet.reconcile()).open)
