import { roughUsd, usd } from "../dollars.ts"
import type { Budget, Line } from "./api.ts"
import { Said } from "./layout.tsx"
import { ENTITIES, entityNoun, isEach, PERIODS, type Scope, timeUntil } from "./words.ts"
import { useKeyName } from "./workspace.ts"

export const useBudgetName = () => {
  const keyName = useKeyName()
  return (scope: Scope) => {
    const { entity_type: type, entity_id: id } = scope
    if (type === "org") return ENTITIES.org
    if (isEach(scope)) return `Each ${entityNoun(scope)}`
    return `${ENTITIES[type]}: ${type === "api_key" ? keyName(id) : id}`
  }
}

interface Props {
  /** Given a budget with entities, the figures are its fullest entity's. */
  readonly line: Line & Partial<Pick<Budget, "entities">>
  readonly name?: string
  /** A spend that is asked for, or an increase, drawn as it would leave the budget. */
  readonly spending?: number
  readonly raising?: number
}

export const BudgetBar = ({ line, name, spending, raising }: Props) => {
  const budgetName = useBudgetName()
  const { spent, held, remaining, reset_interval: interval, resets_at: resetsAt } = line
  const ownLimit = line.entities?.[0]?.limit ?? line.limit
  const limit = ownLimit + line.raised
  const scale = Math.max(limit + (raising ?? 0), spent + held + (spending ?? 0)) || 1
  const width = (dollars: number) => ({ width: `${(100 * dollars) / scale}%` })
  const leftMicros = (change: number) => Math.round((limit - spent - held + change) * 1e6)
  const left = (change: number, format: typeof usd) =>
    `${format(Math.abs(leftMicros(change)) / 1e6)} ${leftMicros(change) < 0 ? "over" : "left"}`
  const change = raising ?? (spending === undefined ? undefined : -spending)
  const tone = remaining === 0 ? "full" : remaining <= limit * 0.2 ? "high" : ""
  return (
    <div class={`budget ${tone}`}>
      <div class="spread">
        <span>
          <b>
            <Said text={name ?? [line.name, budgetName(line)].filter(Boolean).join(" · ")} />
          </b>{" "}
          <span class="muted limit">
            {usd(line.limit)} {interval ? PERIODS[interval].toLowerCase() : "in total"}
            {ownLimit !== line.limit && `; ${usd(ownLimit)} for the fullest`}
            {line.raised > 0 && ` + ${usd(line.raised)} granted`}
          </span>
        </span>
        <span class="figure">
          {change === undefined ? left(0, roughUsd) : left(0, usd).replace(" left", "")}
          {change !== undefined && <b class={leftMicros(change) < 0 ? "error" : ""}> → {left(change, usd)}</b>}
        </span>
      </div>
      <div class="bar" aria-hidden="true">
        {spent > 0 && <i class="spent" style={width(spent)} />}
        {held > 0 && <i class="held" style={width(held)} />}
        {spending ? <i class="asked" style={width(spending)} /> : null}
        {raising ? <i class="asked raise" style={width(raising)} /> : null}
      </div>
      <div class="legend">
        <span>
          <i class="spent" /> {roughUsd(spent)} spent
        </span>
        <span>
          <i class="held" /> {roughUsd(held)} held
        </span>
        {change !== undefined && (
          <span>
            <i class="asked" /> this request
          </span>
        )}
        {resetsAt && change === undefined && <span class="last">Resets in {timeUntil(resetsAt)}</span>}
      </div>
    </div>
  )
}
