import * as Effect from "effect/Effect"
import { pageOf } from "../../../../ports/model/page.ts"
import { type PaymentRecord, Payments } from "../../../../ports/payments.ts"
import { type QuotaKey, Quotas, type QuotaUse, type Signup, Waitlist } from "../../../../ports/quotas.ts"
import { innerMap, type State } from "./state.ts"

const useOf = (state: State, { day, subject }: QuotaKey): QuotaUse =>
  state.quotas.get(day)?.get(subject) ?? { used: 0, paid: 0 }

const count = (state: State, key: QuotaKey, kind: keyof QuotaUse): QuotaUse => {
  const before = useOf(state, key)
  const after = { ...before, [kind]: before[kind] + 1 }
  innerMap(state.quotas, key.day).set(key.subject, after)
  return after
}

const take = (state: State, key: QuotaKey, limit: number) =>
  useOf(state, key).used < limit ? count(state, key, "used") : null

export const memoryQuotas = (state: State) =>
  Quotas.of({
    read: (key) => Effect.sync(() => useOf(state, key)),
    take: (key, limit) => Effect.sync(() => take(state, key, limit)),
    mint: (minter, limit, key, secretHash) =>
      Effect.sync(() => {
        if (take(state, minter, limit) === null) return false
        state.keys.set(key.id, key)
        state.keyIdsByHash.set(secretHash, key.id)
        return true
      }),
    updateFreeKey: (key) =>
      Effect.sync(() => {
        if (state.keys.get(key.id)?.role === "free") state.keys.set(key.id, key)
      }),
    dropBefore: (day) =>
      Effect.sync(() => {
        for (const each of state.quotas.keys()) if (each < day) state.quotas.delete(each)
      }),
  })

export const memoryWaitlist = (state: State) => {
  const signups = new Map<string, Signup>()
  return Waitlist.of({
    join: (sender, limit, signup) =>
      Effect.sync(() => {
        if (useOf(state, sender).used >= limit) return "capped"
        if (signups.has(signup.email)) return "known"
        count(state, sender, "used")
        signups.set(signup.email, signup)
        return "added"
      }),
    count: Effect.sync(() => signups.size),
    list: ({ limit, cursor = "" }) =>
      Effect.sync(() => {
        const later = [...signups.values()].filter(({ email }) => email > cursor)
        return pageOf(
          later.sort((a, b) => (a.email < b.email ? -1 : 1)),
          limit,
          ({ email }) => email,
        )
      }),
    remove: (email) => Effect.sync(() => signups.delete(email)),
  })
}

export const memoryPayments = (state: State) => {
  const byNonce = new Map<string, Map<string, PaymentRecord>>()
  const stored = ({ nonce, scope }: PaymentRecord) => byNonce.get(nonce)?.get(scope)
  const put = (record: PaymentRecord) => innerMap(byNonce, record.nonce).set(record.scope, record)
  const isOpenAt = (record: PaymentRecord, attempts: number) =>
    stored(record)?.receipt === null && stored(record)?.attempts === attempts
  return Payments.of({
    withNonce: (nonce) => Effect.sync(() => [...(byNonce.get(nonce)?.values() ?? [])]),
    claim: (record) =>
      Effect.sync(() => {
        const free = record.attempts === 1 ? stored(record) === undefined : isOpenAt(record, record.attempts - 1)
        if (free) put(record)
        return free
      }),
    confirm: (record, receipt, quota) =>
      Effect.sync(() => {
        const current = stored(record) ?? record
        if (current.receipt !== null) return useOf(state, quota)
        put({ ...current, receipt })
        return count(state, quota, "paid")
      }),
    suspend: (record) =>
      Effect.sync(() => {
        if (isOpenAt(record, record.attempts)) put({ ...record, busyUntilMs: 0 })
      }),
    abandon: (record) =>
      Effect.sync(() => {
        if (isOpenAt(record, record.attempts)) byNonce.get(record.nonce)?.delete(record.scope)
      }),
    expireResults: (beforeMs) =>
      Effect.sync(() => {
        for (const records of byNonce.values()) {
          for (const record of records.values()) if (record.createdAtMs < beforeMs) put({ ...record, result: null })
        }
      }),
  })
}
