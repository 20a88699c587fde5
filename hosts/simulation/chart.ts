import { DAY_MS } from "../../core/ledger/time.ts"
import { html, type Markup } from "./markup.ts"

export interface Series {
  readonly name: string
  /** A class of the report's style sheet. */
  readonly colour: string
  readonly values: ReadonlyArray<number>
  /** Shown beside the name. */
  readonly total: string
}

export interface Chart {
  readonly title: string
  /** Stacked areas, stacked bars, or areas that overlap, the first at the back. */
  readonly form: "stack" | "bars" | "overlay"
  readonly unit: "usd" | "count"
  readonly series: ReadonlyArray<Series>
  readonly startMs: number
  readonly days: number
}

/** The plot is this many units square and is stretched to fit. Labels are HTML, so that they keep their size. */
const SIDE = 1000

const DATE = new Intl.DateTimeFormat("en-US", { timeZone: "UTC", month: "short", day: "numeric" })
const TIME = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", hour: "2-digit", minute: "2-digit" })
const SHORT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 })

/** Round values from 0 to `max` or just above it. */
const ticksTo = (max: number, leastStep: number): ReadonlyArray<number> => {
  const rough = Math.max((max || 1) / 4, leastStep)
  const power = 10 ** Math.floor(Math.log10(rough))
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10)
  return Array.from({ length: Math.ceil((max || 1) / step) + 1 }, (_, index) => index * step)
}

const timeLabels = ({ startMs, days }: Chart): ReadonlyArray<Markup> => {
  const stepDays = days === 1 ? 0.25 : Math.ceil(days / 5)
  return Array.from({ length: Math.ceil(days / stepDays) }, (_, index) => (index * stepDays) / days)
    .filter((share) => share < 0.9)
    .map((share) => {
      const label = (days === 1 ? TIME : DATE).format(Math.round(startMs + share * days * DAY_MS))
      return html`<span class="x" style="left:${(100 * share).toFixed(1)}%">${label}</span>`
    })
}

export const drawChart = (chart: Chart): Markup => {
  const { form, series, unit } = chart
  let below: ReadonlyArray<number> = []
  const layers = series.map((each) => {
    const bottom = each.values.map((_, index) => (form === "overlay" ? 0 : (below[index] ?? 0)))
    below = each.values.map((value, index) => value + (bottom[index] ?? 0))
    return { ...each, bottom, top: below }
  })
  const ticks = ticksTo(Math.max(...layers.flatMap(({ top }) => top)), unit === "count" ? 1 : 0)
  const ceiling = Math.max(...ticks)
  const y = (value = 0) => (SIDE * (1 - value / ceiling)).toFixed(1)
  const edge = (values: ReadonlyArray<number>) =>
    values.map((value, index) => `${((SIDE * index) / (values.length - 1)).toFixed(1)},${y(value)}`)

  const shapes = layers.map(({ name, total, colour, bottom, top }) => {
    const x = (slot: number) => ((SIDE * slot) / top.length).toFixed(1)
    const bar = (value: number, index: number) =>
      value === bottom[index]
        ? ""
        : `M${x(index + 0.12)},${y(value)}H${x(index + 0.88)}V${y(bottom[index])}H${x(index + 0.12)}Z`
    const path = form === "bars" ? top.map(bar).join("") : `M${[...edge(top), ...edge(bottom).reverse()].join(" ")}Z`
    return html`<path class="${colour}" d="${path}"><title>${name}: ${total}</title></path>`
  })
  const grid = ticks.map(
    (tick) =>
      html`<span class="y" style="bottom:${((100 * tick) / ceiling).toFixed(1)}%"><span>${unit === "usd" ? "$" : ""}${SHORT.format(tick)}</span></span>`,
  )
  const legend = series.map(
    ({ name, colour, total }) => html`<li><i class="${colour}"></i><bdi>${name}</bdi> <b>${total}</b></li>`,
  )
  return html`<figure class="${form}"><figcaption>${chart.title}</figcaption><ul class="legend">${legend}</ul>
<div class="plot">${grid}<svg viewBox="0 0 ${SIDE} ${SIDE}" preserveAspectRatio="none" role="img" aria-label="${chart.title}">${shapes}</svg>${timeLabels(chart)}</div></figure>
`
}
