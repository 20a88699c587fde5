import { describe, expect, it } from "vitest"
import { authenticate } from "../../core/access/authenticate.ts"
import { generateKey } from "../../core/access/keys.ts"
import { setFrozen } from "../../core/policy/edit.ts"
import { Outbox } from "../../ports/notifier.ts"
import { Payments } from "../../ports/payments.ts"
import { Quotas, Waitlist } from "../../ports/quotas.ts"
import { Records } from "../../ports/records.ts"
import { OWNER, openWorld, STORES } from "../support/stores.ts"

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)))
const today = { subject: "s", day: "2026-03-04" }

describe.each(STORES)("on $name", (store) => {
  it("quotas cannot be raced past their limit, and old days can be dropped", async () => {
    const { port } = await openWorld(store)
    const taken = await times(20, () => port(Quotas, (quotas) => quotas.take(today, 5)))
    expect(taken.flatMap((use) => use?.used ?? []).sort()).toEqual([1, 2, 3, 4, 5])
    expect(await port(Quotas, (quotas) => quotas.take({ ...today, subject: "other" }, 0))).toBeNull()
    for (const [day, used] of [
      ["2026-03-04", 5],
      ["2026-03-05", 0],
    ]) {
      await port(Quotas, (quotas) => quotas.dropBefore(day))
      expect(await port(Quotas, (quotas) => quotas.read(today))).toEqual({ used, paid: 0 })
    }
  })

  it("quotas mint exactly the cap of free keys, which are not the organisation's", async () => {
    const { port, run } = await openWorld(store)
    const keys = await times(8, () => run(generateKey("free", { label: null, origin: "public", createdAtMs: 0 })))
    const minted = await Promise.all(
      keys.map(({ key, secretHash }) => port(Quotas, (quotas) => quotas.mint(today, 3, key, secretHash))),
    )
    expect(minted.filter(Boolean)).toHaveLength(3)
    expect(
      await Promise.all(
        keys.map(({ secret }) =>
          run(authenticate(secret)).then(
            () => true,
            () => false,
          ),
        ),
      ),
    ).toEqual(minted)
    const { key, secret } = keys[minted.indexOf(true)]
    await port(Quotas, (quotas) => quotas.updateFreeKey({ ...key, allowedWallets: ["0xa"] }))
    expect((await run(authenticate(secret))).allowedWallets).toEqual(["0xa"])
    expect(await port(Records, ({ keys }) => keys)).toEqual([])
  })

  it("the waitlist counts only new addresses against the cap, and past it reveals nothing", async () => {
    const { port } = await openWorld(store)
    const join = (email) => port(Waitlist, (waitlist) => waitlist.join(today, 3, { email, source: null, atMs: 0 }))
    expect([await join("a"), await join("a")]).toEqual(["added", "known"])
    const raced = await times(5, (n) => join(`b${n}`))
    expect(raced.toSorted()).toEqual(["added", "added", "capped", "capped", "capped"])
    const [b, c] = raced.flatMap((outcome, n) => (outcome === "added" ? `b${n}` : []))
    expect([await join("a"), await port(Waitlist, ({ count }) => count)]).toEqual(["capped", 3])

    const list = (cursor) => port(Waitlist, (waitlist) => waitlist.list({ limit: 2, cursor }))
    const remove = (email) => port(Waitlist, (waitlist) => waitlist.remove(email))
    const first = await list()
    expect(first.data).toEqual(["a", b].map((email) => ({ email, source: null, atMs: 0 })))
    expect(await list(first.cursor)).toMatchObject({ data: [{ email: c }], cursor: null })
    expect([await remove("a"), await remove("a")]).toEqual([true, false])
    expect((await list()).data.map(({ email }) => email)).toEqual([b, c])
  })

  it("a payment is claimed by one request at a time, and counted once", async () => {
    const { port } = await openWorld(store)
    const use = (call) => port(Payments, call)
    const first = {
      nonce: "n",
      scope: "s",
      binding: "b",
      attempts: 1,
      busyUntilMs: 9,
      payer: "p",
      receipt: null,
      result: "r",
      createdAtMs: 5,
    }
    const second = { ...first, attempts: 2 }
    const receipt = { payer: "p", transaction: "0x1", network: "net" }
    const claims = async (record) => (await times(5, () => use(({ claim }) => claim(record)))).filter(Boolean).length
    expect([await claims(second), await claims(first), await claims({ ...first, scope: "another payer" })]).toEqual([
      0, 1, 1,
    ])
    await use(({ abandon }) => abandon({ ...first, scope: "another payer" }))
    await use(({ suspend }) => suspend(first))
    expect(await use(({ withNonce }) => withNonce("n"))).toEqual([{ ...first, busyUntilMs: 0 }])
    expect(await claims(second)).toBe(1)
    await use(({ abandon }) => abandon(first))
    expect(await times(3, () => use(({ confirm }) => confirm(second, receipt, today)))).toEqual(
      Array(3).fill({ used: 0, paid: 1 }),
    )
    await use(({ abandon }) => abandon(second))
    expect(await claims({ ...first, attempts: 3 })).toBe(0)
    await use(({ expireResults }) => expireResults(6))
    expect(await use(({ withNonce }) => withNonce("n"))).toEqual([{ ...second, receipt, result: null }])
  })

  it("the outbox leases each channel's next notices to one holder, and remembers its place", async () => {
    const world = await openWorld(store)
    await world.run(setFrozen(OWNER, true))
    world.advance(10)
    const firstFromMs = world.time.nowMs
    await world.agent()
    for (const frozen of [false, true, false]) await world.run(setFrozen(OWNER, frozen))
    const claimAt = (nowMs, channel = "a:1") => ({ channel, nowMs, untilMs: nowMs + 100, firstFromMs, limit: 2 })
    const lease = (...claim) => world.port(Outbox, (outbox) => outbox.lease(claimAt(...claim)))
    const release = (nowMs, place, notBeforeMs) =>
      world.port(Outbox, (outbox) => outbox.release(claimAt(nowMs), place, notBeforeMs))

    expect((await times(4, () => lease(0))).filter(Boolean)).toMatchObject([
      { sequence: 1, sent: 0, entries: [{ sequence: 3 }, { sequence: 4 }] },
    ])
    expect(await lease(0, "b")).not.toBeNull()
    expect(await lease(100)).not.toBeNull()
    await release(0, { sequence: 5, sent: 0, failures: 0 }, 0)
    await release(100, { sequence: 4, sent: 1, failures: 2 }, 500)
    expect(await lease(499)).toBeNull()
    // Another destination of the same kind starts from there, and leaves this one's place alone.
    expect(await lease(499, "a:2")).toMatchObject({ sequence: 4, sent: 0, entries: [{ sequence: 5 }] })
    expect(await lease(500)).toMatchObject({
      sequence: 4,
      sent: 1,
      failures: 2,
      entries: [{ sequence: 5, notices: [{ frozen: false }] }],
    })
    await release(500, { sequence: 5, sent: 0, failures: 0 }, 0)
    expect(await lease(600)).toBeNull()
  })
})
