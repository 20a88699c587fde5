import type { Action } from "../../ports/model/action.ts"
import type { JsonObject } from "../../ports/model/fields.ts"
import type { StoredEntry } from "../../ports/model/journal.ts"
import type { Caller } from "../../ports/model/key.ts"
import { isScoped } from "../access/authority.ts"
import { withoutBudget } from "../budgets/over-line.ts"

/** An increase's payload, less where its budget stood. */
export const withoutFigures = ({
  currentLimitMicrodollars,
  currentSpendMicrodollars,
  ...rest
}: JsonObject): JsonObject => rest

/** An action keeps the figures of the budgets that asked, which may be beyond a scope. Those within it are shown live. */
export const shownTo = (who: Caller, action: Action): Action => {
  const { subject } = action
  if (!isScoped(who) || subject.kind === "proposal") return action
  if (subject.kind === "budget_increase") return { ...action, payload: withoutFigures(action.payload) }
  return { ...action, subject: { ...subject, reasons: [...new Set(subject.reasons.map(withoutBudget))] } }
}

export const entryShownTo = (who: Caller, entry: StoredEntry): StoredEntry =>
  "action" in entry.event ? { ...entry, event: { ...entry.event, action: shownTo(who, entry.event.action) } } : entry
