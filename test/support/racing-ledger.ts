import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Ledger } from "../../ports/ledger.ts"
import { openWorld } from "./stores.ts"

/** A ledger on which something can be made to happen after a use case has read and planned, and before it commits. */
export const racingLedger = (inner) => {
  let rival = null
  const commits = []
  const ledger = {
    ...inner,
    commit: (change) =>
      Effect.suspend(() => {
        const meanwhile = rival ?? (() => {})
        rival = null
        return Effect.promise(async () => meanwhile()).pipe(
          Effect.zipRight(Effect.suspend(() => inner.commit(change))),
          Effect.tap(() => void commits.push(change)),
        )
      }),
  }
  /** Runs `meanwhile`, which may move the clock and commit, just before the first commit of `work`, if it has one. */
  const race = async (work, meanwhile) => {
    let raced = false
    rival = () => {
      raced = true
      return meanwhile()
    }
    const outcome = await work().finally(() => {
      rival = null
    })
    return { outcome, raced }
  }
  return { ledger, race, commits }
}

/** `openWorld` on a racing ledger. It adds `race`, and `commits`: those that were accepted, in order. */
export const openRacingWorld = async (store, options) => {
  let racing
  const open = async (wrap) => {
    const opened = await store.open(wrap)
    racing = racingLedger(Context.get(opened.storage, Ledger))
    return { ...opened, storage: Context.add(opened.storage, Ledger, racing.ledger) }
  }
  const world = await openWorld({ ...store, open }, options)
  return { ...world, race: racing.race, commits: racing.commits }
}
