import { formatUnits } from "viem"
import type { Authorization } from "../../../ports/chain.ts"
import { fateOfAuthorization } from "../../wire/evm/eip3009.ts"
import { describeFailure } from "../../wire/evm/node.ts"
import { fateOfPermit } from "../../wire/evm/permit2.ts"
import { SpendGateError } from "../client/call.ts"
import type { Gate } from "../client/gate.ts"
import { pause } from "./pause.ts"

export type Closing = "settle" | "release"

/** A hold that is yet to be closed. It is plain JSON, and holds no signature. */
export interface OpenPayment {
  readonly spendId: string
  /** Null if nothing was signed. */
  readonly signed:
    | (Authorization & {
        readonly kind: "eip3009" | "permit2"
        readonly network: string
        /** Set if the seller may take less than `value`: the token's decimals, and the transaction that its receipt names. */
        readonly upto?: { readonly decimals: number; readonly transaction?: string | undefined }
      })
    | null
  /** Set once the outcome is known, until the gate has been told. */
  readonly closing: Closing | null
}

/** Open payments by spend id. A `Map` will do, and each method may return a promise. */
export interface PaymentStore {
  set(spendId: string, payment: OpenPayment): unknown
  delete(spendId: string): unknown
  values(): Iterable<OpenPayment> | Promise<Iterable<OpenPayment>>
}

export interface Reconciled {
  readonly settled: number
  readonly released: number
  /** Still held, and so still counted. */
  readonly open: number
  /** Why the chain or the gate could not be asked. */
  readonly problems: ReadonlyArray<string>
}

/** `amount`, in dollars, is given where the chain proves that less was taken than was held. */
interface Outcome {
  readonly closing: Closing | null
  readonly amount?: string
}

const RECONCILE_EVERY_MS = 30_000
const CLOSE_WITHIN_MS = 10_000
const GIVE_UP_SECONDS = 86_400

/** Closes holds by what is proved. Whatever fails here leaves a hold in place, which errs toward spending less. */
export const makeOpenPayments = (gate: Gate, rpcUrls: Readonly<Record<string, string>>, store: PaymentStore) => {
  const tellGate = async (spendId: string, closing: Closing, amount?: string) => {
    const done = new AbortController()
    const late = pause(CLOSE_WITHIN_MS, done.signal).then(() => {
      throw new SpendGateError(0, "unreachable", "SpendGate did not answer in time.")
    })
    try {
      await Promise.race([amount === undefined ? gate[closing](spendId) : gate.settle(spendId, { amount }), late])
    } catch (error) {
      // An owner has corrected it, and has the last word.
      if (!(error instanceof SpendGateError && error.code === "spend_closed")) throw error
    } finally {
      done.abort()
    }
    await store.delete(spendId)
  }

  const outcomeOf = async ({ signed, closing }: OpenPayment): Promise<Outcome> => {
    if (closing !== null || signed === null) return { closing }
    const settleAfter = (seconds: number): Outcome => ({ closing: Date.now() / 1000 > seconds ? "settle" : null })
    const rpcUrl = rpcUrls[signed.network]
    // It may still be in the making, and end unsigned.
    if (rpcUrl === undefined) return settleAfter(signed.validBefore)
    const read = signed.kind === "permit2" ? fateOfPermit : fateOfAuthorization
    const fate = await read({ rpcUrl, network: signed.network }, signed).catch((error) => {
      throw new Error(`${signed.network} could not be read: ${describeFailure(error)}.`)
    })
    if (fate.is === "unknown") return settleAfter(signed.validBefore + GIVE_UP_SECONDS)
    if (fate.is === "used" && fate.taken !== undefined && signed.upto !== undefined)
      return { closing: "settle", amount: formatUnits(fate.taken, signed.upto.decimals) }
    return { closing: fate.is === "void" ? "release" : "settle" }
  }

  const reconcile = async (): Promise<Reconciled> => {
    const counts = { settle: 0, release: 0, open: 0 }
    const problems = new Set<string>()
    for (const payment of [...(await store.values())]) {
      try {
        const { closing, amount } = await outcomeOf(payment)
        if (closing !== null) await tellGate(payment.spendId, closing, amount)
        counts[closing ?? "open"]++
      } catch (error) {
        counts.open++
        problems.add(error instanceof Error ? error.message : String(error))
      }
    }
    return { settled: counts.settle, released: counts.release, open: counts.open, problems: [...problems] }
  }

  let scheduled = false
  const reconcileLater = () => {
    if (scheduled) return
    scheduled = true
    const timer = setTimeout(async () => {
      const isOpen = async () => [...(await store.values())].length > 0
      const again = await reconcile().then(isOpen).catch(Boolean)
      scheduled = false
      if (again) reconcileLater()
    }, RECONCILE_EVERY_MS)
    // Open holds count as spent, so they need not keep a process alive. Only Node's timers have this method.
    timer.unref?.()
  }

  const record = async (payment: OpenPayment) => {
    await store.set(payment.spendId, payment)
    reconcileLater()
  }

  /** Never throws: a seller's answer that was paid for must reach the caller, whatever ails the gate. */
  const close = (spendId: string, closing: Closing, signed: OpenPayment["signed"] = null) =>
    tellGate(spendId, closing)
      .catch(() => record({ spendId, signed, closing }))
      .catch(() => {})

  return {
    record,
    reconcile,
    reconcileLater,
    /** Only for a hold whose signature never left the guard. */
    releaseUnsigned: (spendId: string) => close(spendId, "release"),
    /** The seller says that it was paid. What it says of how little it took counts only once the chain agrees. */
    capture: async (payment: OpenPayment, transaction: string | undefined) => {
      const { spendId, signed } = payment
      if (signed?.upto === undefined || rpcUrls[signed.network] === undefined) await close(spendId, "settle", signed)
      else await record({ ...payment, signed: { ...signed, upto: { ...signed.upto, transaction } } }).catch(() => {})
    },
    /** The signature is out and there is no receipt. With no chain to ask, that counts as spent. */
    leave: async ({ spendId, signed }: OpenPayment) => {
      if (signed === null || rpcUrls[signed.network] === undefined) await close(spendId, "settle", signed)
    },
  }
}

export type OpenPayments = ReturnType<typeof makeOpenPayments>
