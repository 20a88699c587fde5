import * as Effect from "effect/Effect"
import { ENTITY_TYPES, type EntityType } from "../../ports/model/budget.ts"
import { invalid, NotFound } from "../../ports/model/errors.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import type { IncreaseRequest } from "../../ports/proposals.ts"
import { Records } from "../../ports/records.ts"
import {
  attribute,
  canonicalEntityId,
  labelOf,
  merchantLabel,
  NO_ATTRIBUTION,
  namedLabel,
  typeOf,
} from "../budgets/labels.ts"
import { lineAt, linesFor, tightest } from "../budgets/lines.ts"
import { budgetIn } from "../budgets/manage.ts"
import { HOUR_MS } from "../ledger/time.ts"
import { observe } from "../ledger/transact.ts"
import { merchantOf } from "../scoring/score.ts"

const noBudget = (what: string) =>
  new NotFound({
    code: "budget_entity_not_found",
    message: `There is no ${what} to increase. List the budgets with get_budgets, and name one by its budgetId.`,
  })

/** NullSpend's clients send "unknown" for "mine", and show key and user ids with a prefix. */
const namedEntity = (entityId: string | undefined): string | null =>
  entityId === undefined || entityId === "unknown" || entityId === "*" ? null : entityId.replace(/^ns_(key|usr)_/, "")

const labelsNaming = (type: EntityType, id: string): ReadonlyArray<string> => {
  const canonical = canonicalEntityId(type, id)
  if (type === "org") return [labelOf(type, null)]
  return type === "merchant" ? [labelOf(type, canonical), merchantLabel(canonical)] : [labelOf(type, canonical)]
}

const RECENT_ENTRIES = 100

/**
 * The labels of the key's latest spend, if a budget has just refused it. An agent that names no entity means that
 * spend's session, merchant and so on, and not the counters of a spend that names none.
 */
const labelsLastRefused = Effect.fnUntraced(function* (agent: ApiKey, nowMs: number) {
  const { data } = yield* (yield* Records).journal({ limit: RECENT_ENTRIES })
  const latest = data.find(({ actor, event }) => actor.id === agent.id && event.type === "spend.decided")
  if (latest?.event.type !== "spend.decided" || latest.atMs < nowMs - HOUR_MS) return null
  const { request, reasonCodes } = latest.event
  const refused = reasonCodes.includes("over_budget") || reasonCodes.includes("over_soft_budget")
  return refused ? attribute(agent, request, merchantOf(request)).labels : null
})

/** `budgetId`; else the named entity's budget with the least remaining; else the caller's tightest blocking budget. */
export const findIncreaseTarget = Effect.fnUntraced(function* (agent: ApiKey, request: IncreaseRequest) {
  const type = ENTITY_TYPES.find((each) => each === request.entityType?.toLowerCase())
  if (request.entityType !== undefined && type === undefined) {
    return yield* invalid("entityType", `must be one of ${ENTITY_TYPES.join(", ")}`)
  }
  const entityId = namedEntity(request.entityId)
  const bare = attribute(agent, { ...NO_ATTRIBUTION, agentId: request.agentId ?? null }, null).labels
  const settings = yield* observe({})
  const own = (entityId === null ? yield* labelsLastRefused(agent, settings.nowMs) : null) ?? bare
  const budget = request.budgetId === undefined ? null : yield* budgetIn(settings, request.budgetId)
  const types = budget ? [budget.entityType] : type ? [type] : ENTITY_TYPES.filter((each) => each !== "org")
  const named = entityId === null ? [] : types.flatMap((each) => labelsNaming(each, entityId))
  const ofType = settings.standing.settings.budgets.flatMap((each) =>
    each === budget || (entityId === null && each.entityType === type) ? (namedLabel(each) ?? []) : [],
  )
  const moment = yield* observe({ labels: [...own, ...named, ...ofType] })

  if (budget !== null) {
    const counted = [...named, ...own].find((label) => typeOf(label) === budget.entityType)
    return lineAt(moment, budget, namedLabel(budget) ?? counted ?? labelOf(budget.entityType, null))
  }
  if (entityId !== null) {
    // With no type, an id could be anything, and every `*` budget would claim it.
    const lines = linesFor(moment, named).filter(
      (line) => type !== undefined || line.budget.entityId !== "*" || own.includes(line.counter.label),
    )
    return tightest(lines) ?? (yield* noBudget(`budget for ${type ?? "entity"} ${JSON.stringify(entityId)}`))
  }
  const mine = linesFor(moment, own)
  const blocking = tightest(mine.filter((line) => line.budget.policy !== "warn"))
  if (type === undefined) return blocking ?? (yield* noBudget("blocking budget on this key"))
  const mineOfType = tightest(mine.filter((line) => line.budget.entityType === type))
  // `api_key` is what NullSpend's clients send when they name nothing.
  const fallback = type === "api_key" ? blocking : type === "user" ? undefined : tightest(linesFor(moment, ofType))
  return mineOfType ?? fallback ?? (yield* noBudget(`${type} budget`))
})
