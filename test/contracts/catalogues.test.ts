import { describe, expect, it } from "vitest"
import { Catalogues } from "../../ports/catalogues.ts"
import { openWorld, SQL_STORES, STORES } from "../support/stores.ts"

const catalogue = (digest, text) => ({ edition: { digest, storedAtMs: 1, entries: 2 }, text })

describe.each(STORES)("on $name", (store) => {
  it("a catalogue comes back whole, leaves nothing of a longer one, and can be dropped", async () => {
    const { port } = await openWorld(store)
    const stored = async () => [
      await port(Catalogues, ({ edition }) => edition),
      await port(Catalogues, ({ load }) => load),
    ]
    expect(await stored()).toEqual([null, null])
    const longest = Array.from({ length: 190_000 }, (_, at) => String(at).padStart(10, "'")).join("")
    for (const next of [catalogue("a", longest), catalogue("b", "[]"), null]) {
      await port(Catalogues, ({ replace }) => replace(next))
      const [edition, whole] = await stored()
      expect([edition, whole?.edition]).toEqual([next?.edition ?? null, next?.edition])
      expect(whole?.text === next?.text).toBe(true)
    }
  })
})

it("is one batch of at most 50 statements, each of which a dump of D1 can restore", async () => {
  const batches = []
  const { storage } = await SQL_STORES[0].open((driver) => ({
    ...driver,
    write: (statements) => batches.push(statements) && driver.write(statements),
  }))
  const { port } = await openWorld({ open: async () => ({ storage }) })
  batches.length = 0
  await port(Catalogues, ({ replace }) => replace(catalogue("a", "'".repeat(1_900_000))))
  expect(batches.map(({ length }) => length <= 45)).toEqual([true])
  const dumped = batches[0].map(({ text, params }) => text.length + params.join().replaceAll("'", "''").length)
  expect(Math.max(...dumped)).toBeLessThan(100_000)
})
