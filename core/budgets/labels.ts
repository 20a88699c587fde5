import type { Seed } from "../../ports/ledger.ts"
import type { Budget, EntityType } from "../../ports/model/budget.ts"
import { storable } from "../../ports/model/fields.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import type { Attribution } from "../../ports/model/spend.ts"
import { type Merchant, merchantId, suspectedIn } from "../scoring/merchant.ts"
import { categorySlug } from "../scoring/v1.ts"

/**
 * A label, `type:id`, names one entity that a spend counts against. An empty id stands for "none", so that requests
 * which name no entity share a counter. `within:` labels name the merchant and its parent domains.
 */
const WITHIN = "within"

export const labelOf = (type: EntityType, id: string | null): string => `${type}:${id ?? ""}`

export const merchantLabel = (id: string): string => `${WITHIN}:${id}`

export const typeOf = (label: string): string => label.slice(0, label.indexOf(":"))

export const entityIdOf = (label: string): string => label.slice(label.indexOf(":") + 1) || "*"

/** The one label that a budget counts; null for a `*` budget, which counts every label of its type. */
export const namedLabel = ({ entityType, entityId }: Pick<Budget, "entityType" | "entityId">): string | null => {
  if (entityType === "org") return labelOf("org", null)
  if (entityId === "*") return null
  return entityType === "merchant" ? merchantLabel(entityId) : labelOf(entityType, entityId)
}

export const labelsMatchedBy = (budget: Budget): Seed["match"] => {
  const label = namedLabel(budget)
  return label === null ? { prefix: labelOf(budget.entityType, null) } : { label }
}

/** An id as the owner or an agent typed it, in the form that labels use. */
export const canonicalEntityId = (type: EntityType, id: string): string => {
  if (id === "*" || type === "org") return "*"
  if (type === "merchant") return merchantId(id)
  if (type === "category") return categorySlug(id)
  return type === "tag" ? id.replace(/^([^=]*)=/, (_, key: string) => `${key.trim()}=`).replace(/=\s+/, "=") : id
}

export interface Attributed extends Attribution {
  readonly labels: ReadonlyArray<string>
}

export const NO_ATTRIBUTION: Attribution = {
  merchant: null,
  category: null,
  agentId: null,
  sessionId: null,
  customer: null,
  tags: {},
}

const clean = (text: string | null | undefined) => (text ? storable(text) : null)

/** Joins what the key fixes with what the request says. The key's tags win. */
export const attribute = (key: ApiKey, request: Attribution, merchant: Merchant | null): Attributed => {
  const tags = { ...request.tags, ...key.tags }
  const pairs = Object.entries(tags)
  const merchantName = clean(merchant?.id)
  const category = request.category === null ? null : clean(categorySlug(request.category))
  const agentId = clean(request.agentId)
  const customer = clean(key.tags.customer ?? request.customer ?? tags.customer)
  const labels = [
    labelOf("org", null),
    labelOf("user", key.user),
    labelOf("api_key", key.id),
    labelOf("agent", agentId),
    labelOf("session", request.sessionId),
    labelOf("customer", customer),
    labelOf("category", category),
    labelOf("merchant", merchantName),
    ...(merchant === null ? [] : suspectedIn(merchant)).map((id) => merchantLabel(storable(id))),
    ...(pairs.length === 0 ? [labelOf("tag", null)] : pairs.map(([name, value]) => labelOf("tag", `${name}=${value}`))),
  ]
  return { merchant: merchantName, category, agentId, sessionId: request.sessionId, customer, tags, labels }
}
