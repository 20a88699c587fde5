import * as Effect from "effect/Effect"
import { createKey, revokeKey, updateKey } from "../../../core/access/keys.ts"
import { approveAction, listActions, rejectAction } from "../../../core/approvals/decide.ts"
import { merchantLabel } from "../../../core/budgets/labels.ts"
import { createBudget, deleteBudget, getBudget, statusesOf, updateBudget } from "../../../core/budgets/manage.ts"
import { correctSpend } from "../../../core/gate/close.ts"
import { observe } from "../../../core/ledger/transact.ts"
import { addRule, currentSettings, replacePolicy, setFrozen } from "../../../core/policy/edit.ts"
import { currentExposure } from "../../../core/policy/exposure.ts"
import { overview } from "../../../core/reports/overview.ts"
import { merchantId } from "../../../core/scoring/merchant.ts"
import type { Budget } from "../../../ports/model/budget.ts"
import { Records, type SpendFilter } from "../../../ports/records.ts"
import { presentAction } from "../../wire/action.ts"
import { presentBudget } from "../../wire/budget.ts"
import { mapPage, pageFrom, pageQuery } from "../../wire/common.ts"
import { presentExposure } from "../../wire/exposure.ts"
import { presentEntry } from "../../wire/journal.ts"
import { presentKey } from "../../wire/key.ts"
import { presentOverview } from "../../wire/overview.ts"
import { ownerApi, type SpendQuery } from "../../wire/owner-api.ts"
import { presentSpend } from "../../wire/spend.ts"
import { type Route, route } from "./route.ts"

export const spendFilterOf = (query: typeof SpendQuery.Type): SpendFilter => ({
  fromMs: query.from,
  toMs: query.to,
  keyId: query.key_id,
  label: query.merchant === undefined ? undefined : merchantLabel(merchantId(query.merchant)),
  model: query.model,
  status: query.status,
})

const budgetReply = ({ id }: Pick<Budget, "id">) => Effect.map(getBudget(id), presentBudget)

const keyRoutes = [
  route(ownerApi.createKey, ({ key, body }) =>
    Effect.map(createKey(key, body), (issued) => ({ ...presentKey(issued.key), key: issued.secret })),
  ),
  route(ownerApi.listKeys, ({ query }) =>
    Effect.map(
      Effect.flatMap(Records, ({ keys }) => keys),
      (keys) => {
        const last = keys.findIndex(({ id }) => id === query.cursor)
        return mapPage(
          pageFrom(keys, pageQuery(query), (_, index) => last >= 0 && index > last),
          presentKey,
        )
      },
    ),
  ),
  route(ownerApi.updateKey, ({ key, id, body }) => Effect.map(updateKey(key, id, body), presentKey)),
  route(ownerApi.revokeKey, ({ key, id }) => Effect.map(revokeKey(key, id), presentKey)),
]

const budgetRoutes = [
  route(ownerApi.createBudget, ({ key, body }) => Effect.flatMap(createBudget(key, body), budgetReply)),
  route(
    ownerApi.listBudgets,
    Effect.fnUntraced(function* ({ query }) {
      const { standing, nowMs } = yield* observe({})
      const { data, cursor } = pageFrom(
        standing.settings.budgets.toReversed(),
        pageQuery(query),
        ({ id }) => id < (query.cursor ?? ""),
      )
      return { data: (yield* statusesOf(data, nowMs)).map(presentBudget), cursor }
    }),
  ),
  route(ownerApi.getBudget, budgetReply),
  route(ownerApi.updateBudget, ({ key, id, body }) => Effect.flatMap(updateBudget(key, id, body), budgetReply)),
  route(ownerApi.deleteBudget, ({ key, id }) => Effect.as(deleteBudget(key, id), { id, deleted: true as const })),
]

const actionRoutes = [
  route(ownerApi.listActions, ({ query }) =>
    Effect.map(listActions({ status: query.status, ...pageQuery(query) }), (page) =>
      mapPage(page, ({ action, lines }) => presentAction(action, lines)),
    ),
  ),
  route(ownerApi.approveAction, ({ key, id, body }) => Effect.map(approveAction(key, id, body), presentAction)),
  route(ownerApi.rejectAction, ({ key, id, body }) => Effect.map(rejectAction(key, id, body), presentAction)),
]

const policyRoutes = [
  route(ownerApi.getPolicy, () => Effect.map(currentSettings, ({ policy }) => policy)),
  route(ownerApi.putPolicy, ({ key, body }) => replacePolicy(key, body)),
  route(ownerApi.addRule, ({ key, body }) => addRule(key, body)),
  route(ownerApi.getFreeze, () => Effect.map(currentSettings, ({ frozen }) => ({ frozen }))),
  route(ownerApi.putFreeze, ({ key, body }) => Effect.as(setFrozen(key, body.frozen), body)),
  route(ownerApi.getExposure, ({ query }) => Effect.map(currentExposure(query.hours ?? 12), presentExposure)),
]

const ledgerRoutes = [
  route(ownerApi.listSpends, ({ query }) =>
    Effect.flatMap(Records, ({ spends }) =>
      Effect.map(spends({ ...spendFilterOf(query), ...pageQuery(query) }), (page) => mapPage(page, presentSpend)),
    ),
  ),
  route(ownerApi.correctSpend, ({ key, id, body }) =>
    Effect.map(correctSpend(key, id, body.amount, body.reason), presentSpend),
  ),
  route(ownerApi.listJournal, ({ query }) =>
    Effect.flatMap(Records, ({ journal }) =>
      Effect.map(journal(pageQuery(query)), (page) => mapPage(page, presentEntry)),
    ),
  ),
  route(ownerApi.exportJournal, ({ query }) =>
    Effect.flatMap(Records, ({ journalAfter }) =>
      Effect.map(journalAfter(query.after ?? 0, 200), (data) => ({ data })),
    ),
  ),
  route(ownerApi.getOverview, ({ query }) => Effect.map(overview(query.days ?? 30), presentOverview)),
]

export const ownerRoutes: ReadonlyArray<Route> = [
  ...keyRoutes,
  ...budgetRoutes,
  ...actionRoutes,
  ...policyRoutes,
  ...ledgerRoutes,
]
