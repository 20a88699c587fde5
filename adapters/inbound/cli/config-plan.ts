import type { ConfigPlan } from "../../../core/config/plan.ts"
import type { Change, FieldChange } from "../../../core/config/review.ts"
import { isRecord } from "../../../ports/model/fields.ts"
import { counted, indented, type Lines, usd } from "./output.ts"

const IN_DOLLARS = /^(limit|entity_limits\..*|max_amount|unattended_daily_limit|amount_over|amount_up_to|price)$/s

const valueText = (field: string, value: unknown): string => {
  if (typeof value === "number" && IN_DOLLARS.test(field)) return usd(value)
  if (Array.isArray(value)) return `[${value.map((each) => valueText(field, each)).join(", ")}]`
  if (isRecord(value))
    return `{${Object.entries(value)
      .map(([name, each]) => `${name}: ${valueText(name, each)}`)
      .join(", ")}}`
  if (value === null) return "none"
  return typeof value === "string" && value !== "none" && /^[\w.*=@/:-]+$/.test(value) ? value : JSON.stringify(value)
}

const fieldText = ({ kind, action }: Change, { field, before, after }: FieldChange): string => {
  const [was, now] = [valueText(field, before), valueText(field, after)]
  if (action === "create" || action === "remove") return `${field}: ${action === "create" ? now : was}`
  if (kind !== "policy" || field === "unattended_daily_limit" || (before !== null && after !== null))
    return `${field}: ${was} -> ${now}`
  return before === null ? `+ ${field}: ${now}` : `- ${field}: ${was}`
}

const headingOf = ({ kind, action, name, loosens }: Change): string => {
  const verb = {
    create: "+ make",
    update: "~ change",
    replace: "~ replace",
    remove: kind === "key" ? "- revoke" : "- delete",
  }
  return `${verb[action]} ${kind === "policy" ? "the policy" : `${kind} ${JSON.stringify(name)}`}${loosens ? "  (loosens)" : ""}`
}

export interface Review extends Pick<ConfigPlan, "changes" | "unlisted"> {
  /** The kinds of spend that the policy would stop less firmly. */
  readonly loosenings: Lines
  readonly warnings: Lines
}

export const reviewText = ({ changes, loosenings, warnings, unlisted }: Review): Lines => {
  const names = unlisted.slice(0, 10).map(({ kind, name }) => `${kind} ${JSON.stringify(name)}`)
  const more = unlisted.length > names.length ? `, and ${unlisted.length - names.length} more` : ""
  const looser = changes.filter(({ loosens }) => loosens).length
  return [
    ...changes.flatMap((change) => [
      headingOf(change),
      ...indented(
        indented([
          ...change.fields.map((field) => fieldText(change, field)),
          ...(change.kind === "policy" ? loosenings : []),
        ]),
      ),
    ]),
    ...(changes.length > 0 ? [""] : []),
    ...warnings.map((warning) => `Warning: ${warning}`),
    ...(names.length > 0 ? [`Not in the file, and left alone: ${names.join(", ")}${more}.`] : []),
    changes.length === 0
      ? "No changes: the deployment matches the file."
      : `${counted(changes.length, "change")}; ${looser === 0 ? "none" : looser} ${looser > 1 ? "loosen" : "loosens"} a limit.`,
  ]
}
