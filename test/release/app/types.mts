// Compiled, never run: the released declarations beside today's.
import type * as Was from "released"
import type * as WasClient from "released/client"
import type * as WasMemory from "released/memory"
import type * as WasWallet from "released/x402"
import type * as Now from "spendgate"
import type * as NowClient from "spendgate/client"
import type * as NowMemory from "spendgate/memory"
import type * as NowWallet from "spendgate/x402"

/** Every field of a record, to five levels, as `a.b.c`. */
type Paths<T, Depth extends unknown[] = []> = Depth["length"] extends 5
  ? never
  : T extends ReadonlyArray<infer Item>
    ? Paths<Item, Depth>
    : T extends object
      ? { [K in keyof T & string]-?: K | `${K}.${Paths<T[K], [...Depth, 0]>}` }[keyof T & string]
      : never

type None<_Lost extends never> = true

/** Whatever was a valid record still is. Gives the fields that have gone. */
type Lost<Old extends New, New> = Exclude<Paths<Old>, Paths<New>>

type Demanded<T> = { [K in keyof T]-?: object extends Pick<T, K> ? never : K }[keyof T]

/** For what users implement: the members that have gone, and the new ones that are not optional. */
type Changed<Old, New> = Exclude<keyof Old, keyof New> | Exclude<Demanded<New>, Demanded<Old>>

export type Records = [
  None<Lost<Was.ApiKey, Now.ApiKey>>,
  None<Lost<Was.Policy, Now.Policy>>,
  None<Lost<typeof Was.Policy.Encoded, typeof Now.Policy.Encoded>>,
  None<Lost<Was.Standing, Now.Standing>>,
  None<Lost<Was.Change, Now.Change>>,
  None<Lost<Was.StoredEntry, Now.StoredEntry>>,
  None<Lost<Was.Notice, Now.Notice>>,
  None<Lost<Was.SpendInput, Now.SpendInput>>,
  None<Lost<Was.SettleInput, Now.SettleInput>>,
  None<Lost<Was.DecisionOutput, Now.DecisionOutput>>,
  None<Lost<Was.SpendOutput, Now.SpendOutput>>,
  None<Lost<Was.Score, Now.Score>>,
  None<Lost<Was.Verification, Now.Verification>>,
  None<Lost<Was.PolicyChange, Now.PolicyChange>>,
  None<Lost<Was.Deployment["Type"], Now.Deployment["Type"]>>,
  None<Lost<WasMemory.GateOptions, NowMemory.GateOptions>>,
  None<Lost<WasMemory.BacktestTotals, NowMemory.BacktestTotals>>,
  None<Lost<WasClient.ClientOptions, NowClient.ClientOptions>>,
  None<Lost<WasWallet.OpenPayment, NowWallet.OpenPayment>>,
]

export type Ports = [
  None<Changed<Was.Ledger["Type"], Now.Ledger["Type"]>>,
  None<Changed<Was.Records["Type"], Now.Records["Type"]>>,
  None<Changed<Was.Outbox["Type"], Now.Outbox["Type"]>>,
  None<Changed<Was.Notifier["Type"], Now.Notifier["Type"]>>,
  None<Changed<Was.MerchantCheck["Type"], Now.MerchantCheck["Type"]>>,
  None<Changed<Was.Gate, Now.Gate>>,
  None<Changed<WasClient.Gate, NowClient.Gate>>,
  None<Changed<WasWallet.GuardOptions, NowWallet.GuardOptions>>,
  None<Changed<WasWallet.PaymentStore, NowWallet.PaymentStore>>,
  None<Exclude<keyof WasWallet.GuardedWallet, keyof NowWallet.GuardedWallet>>,
]

export type Aliases = [NowClient.DecisionOutput, NowClient.SettleInput, NowClient.SpendInput, NowClient.SpendOutput]
