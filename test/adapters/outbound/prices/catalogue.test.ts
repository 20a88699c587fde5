import { readFileSync } from "node:fs"
import { calcPrice } from "@pydantic/genai-prices"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import * as TestContext from "effect/TestContext"
import { describe, expect, it } from "vitest"
import { cataloguePrices } from "../../../../adapters/outbound/prices/catalogue.ts"
import { SUPPLEMENT } from "../../../../adapters/outbound/prices/supplement.ts"
import { memoryCatalogues } from "../../../../adapters/outbound/storage/memory/catalogues.ts"
import { laterCatalogue, modelsOf, publishedCatalogue } from "../../../support/catalogue.ts"

const run = Effect.runPromise

const listing = (prices, model, more = {}) =>
  run(prices.listing({ provider: "openai", dialect: "openai", model, tier: null, ...more }))

const storing = async (document, edition = {}) => {
  const store = memoryCatalogues()
  const prices = cataloguePrices(store)
  const { text, entries } = await run(prices.review(document))
  await run(store.replace({ edition: { digest: "a", storedAtMs: 0, entries, ...edition }, text }))
  await run(prices.catchUp(1))
  return { store, prices, text }
}

it("names the version that is installed", async () => {
  const version = JSON.parse(readFileSync("package.json", "utf8")).devDependencies["@pydantic/genai-prices"]
  expect((await run(cataloguePrices().builtIn)).name).toBe(`genai-prices ${version}`)
})

describe("the supplement", () => {
  it("has only what the bundled catalogue lacks", () => {
    const listed = SUPPLEMENT.flatMap(({ id: providerId, models }) =>
      models.filter(({ id }) => calcPrice({}, id, { providerId }) !== null),
    )
    expect(listed).toEqual([])
  })

  it("prices a long prompt, a tier, a snapshot and a reseller", async () => {
    const prices = cataloguePrices()
    expect(await listing(prices, "gpt-6.3-astra")).toMatchObject({
      rates: { input: 8, cacheRead: 0.4, cacheWrite: 10, output: 40 },
      longContext: [{ aboveTokens: 272_000, rates: { input: 16, cacheRead: 0.8, cacheWrite: 20, output: 60 } }],
    })
    expect((await listing(prices, "gpt-6.3-astra", { tier: "fast" })).rates.output).toBe(80)
    expect((await listing(prices, "gpt-6.1-terra-2026-10-26", { provider: "azure" })).rates.output).toBe(5)
    expect(await listing(prices, "gpt-6.3-astra-pro")).toBeNull()
    expect(
      await listing(prices, "claude-opus-5-6", { provider: "anthropic", dialect: "anthropic", tier: "fast" }),
    ).toBeNull()
  })

  it.each([
    ["2027-02-28", 30],
    ["2027-03-01", 60],
  ])("follows an announced rise: on %s, $%d", async (day, output) => {
    const found = cataloguePrices().listing({
      provider: "openai",
      dialect: "openai",
      model: "gpt-6.2-sol",
      tier: "ultrafast",
    })
    const then = Effect.zipRight(TestClock.setTime(Date.parse(day)), found)
    expect((await run(Effect.provide(then, TestContext.TestContext))).rates.output).toBe(output)
  })
})

describe("a stored catalogue", () => {
  it("goes ahead of the others, which price what it lacks, and touches no other deployment's", async () => {
    const document = await laterCatalogue({ "gpt-6.3-astra": { input_mtok: 1 }, "gpt-next": { input_mtok: 1 } })
    const models = modelsOf(document, "openai")
    models.splice(
      models.findIndex(({ id }) => id === "gpt-4.1"),
      1,
    )
    const { prices } = await storing(document)
    const found = await Promise.all(
      ["gpt-4o", "gpt-6.3-astra", "gpt-4.1", "gpt-6.2-sol"].map((id) => listing(prices, id)),
    )
    expect(found.map(({ origin }) => origin.catalogue)).toEqual(["stored", "stored", "built_in", "supplement"])
    expect(found[0].rates.input).toBe(3)
    expect((await listing(cataloguePrices(), "gpt-4o")).rates.input).toBe(2.5)
  })

  it("gives way to a later built-in one", async () => {
    const { prices } = await storing(await laterCatalogue(), { entries: 5 })
    expect((await listing(prices, "gpt-4o")).rates.input).toBe(2.5)
    expect((await listing(prices, "gpt-next")).rates.input).toBe(7)
  })

  it("is looked for once for each version of the settings, and read only when it has changed", async () => {
    const { store } = await storing(await laterCatalogue())
    const reads = []
    const counting = (name) => Effect.tap(store[name], () => reads.push(name))
    const prices = cataloguePrices({ edition: counting("edition"), load: counting("load") })
    for (const version of [1, 1, 1, 2, 2]) await run(prices.catchUp(version))
    expect(reads).toEqual(["edition", "load", "edition"])
  })

  it("keeps prices only, in ASCII", async () => {
    const { prices, text } = await storing(await laterCatalogue({ "模型-🙂": { input_mtok: 1, output_mtok: 2 } }))
    expect(text).not.toMatch(/[^ -~]|api_pattern|extractors/)
    expect((await listing(prices, "模型-🙂")).rates.output).toBe(2)
  })
})

it("finds nothing changed in the catalogue that it has", async () => {
  const prices = cataloguePrices()
  const { entries } = await run(prices.builtIn)
  expect(await run(prices.review(await publishedCatalogue()))).toMatchObject({ entries, added: [], repriced: [] })
})

const deep = (depth) => (depth === 0 ? { equals: "m" } : { or: [deep(depth - 1)] })

it.each([
  [{ prices: { input_mtok: -1 } }, "models[0].prices.input_mtok"],
  [{ prices: { input_mtok: "2" } }, "models[0].prices.input_mtok"],
  [{ prices: { input_mtok: null } }, "models[0].prices.input_mtok"],
  [{ prices: [] }, "models[0].prices"],
  [{ prices: undefined }, "models[0].prices"],
  [{ prices: { cache_read_mtok: 1 } }, "openai/m: Missing ancestor price key input_mtok"],
  [
    { prices: [{ prices: {} }, { constraint: { start_date: "2026-02-30" }, prices: {} }] },
    "openai/m: Expected a start-date",
  ],
  [
    { prices: [{ prices: {} }, { constraint: { start_date: "2999-01-01" }, prices: { cache_read_mtok: 1 } }] },
    "Missing ancestor",
  ],
  [{ price_variants: [{ when: { speed: "fast" }, prices: { output_audio_mtok: 1 } }] }, "Missing ancestor"],
  [{ match: { regex: "(" } }, "models[0].match"],
  [{ match: { starts_with: "" } }, "models[0].match"],
  [{ match: { and: [] } }, "models[0].match"],
  [{ match: deep(50) }, "models[0].match"],
])("refuses damage, and says where: case %#", async (damage, cause) => {
  const model = { id: "m", match: { equals: "m" }, prices: { input_mtok: 1 }, ...damage }
  const { message } = await run(Effect.flip(cataloguePrices().review([{ id: "openai", models: [model] }])))
  expect(message).toContain(cause)
})
