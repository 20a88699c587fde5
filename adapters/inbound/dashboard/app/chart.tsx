import { useEffect, useRef, useState } from "preact/hooks"
import Plot from "uplot"
import { formatUsd } from "../../../../ports/model/money.ts"
import { roughUsd, usd } from "../dollars.ts"
import type { Summary } from "./api.ts"

const DAY_MS = 86_400_000
const HEIGHT = 220

const dayFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" })
const axisFormat = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  notation: "compact",
  maximumSignificantDigits: 3,
})

const colour = (name: string) => () => getComputedStyle(document.documentElement).getPropertyValue(name)

const optionsFor = (days: number, dayName: (index: number) => string, onHover: (index: number | null) => void) => {
  const axis = {
    stroke: colour("--muted"),
    font: `12px ${getComputedStyle(document.body).fontFamily}`,
    ticks: { show: false },
  }
  const bars = (fill: string): Plot.Series => ({
    fill: colour(fill),
    width: 0,
    points: { show: false },
    paths: Plot.paths.bars?.({ size: [0.68, 48], radius: 0.12 }),
  })
  return {
    legend: { show: false },
    padding: [10, 14, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: { x: { time: false, range: [-0.6, days - 0.4] }, y: { range: (_, __, max) => [0, (max || 1) * 1.08] } },
    axes: [
      {
        ...axis,
        size: 28,
        space: 64,
        incrs: [1, 2, 3, 5, 7, 14, 30, 60, 90, 180],
        grid: { show: false },
        values: (_, ticks) => ticks.map(dayName),
      },
      {
        ...axis,
        size: 54,
        space: 44,
        grid: { stroke: colour("--line"), width: 1 },
        values: (_, ticks) =>
          ticks.map((tick) =>
            tick < 100 && !Number.isInteger(tick) ? formatUsd(Number(tick.toFixed(6))) : axisFormat.format(tick),
          ),
      },
    ],
    // The whole is drawn first and the certain part over it, which leaves the estimated part on top.
    series: [{}, bars("--estimated"), bars("--chart")],
    hooks: { setCursor: [({ cursor }) => onHover(cursor.idx ?? null)] },
  } satisfies Partial<Plot.Options>
}

export const Chart = ({ summary: { since, by_day: byDay }, days }: { summary: Summary; days: number }) => {
  const box = useRef<HTMLDivElement>(null)
  const [hovered, setHovered] = useState<number | null>(null)
  const dateOf = (index: number) => new Date(Date.parse(since) + index * DAY_MS)
  const dayName = (index: number) => dayFormat.format(dateOf(index))
  const rows = Array.from({ length: days }, (_, index) => {
    const day = dateOf(index).toISOString().slice(0, 10)
    return byDay.find((row) => row.day === day) ?? { day, spent: 0, estimated: 0 }
  })

  // Redrawn when the figures change, not on each poll.
  useEffect(() => {
    const element = box.current
    if (element === null) return
    const size = () => ({ width: element.clientWidth, height: HEIGHT })
    const plot = new Plot(
      { ...size(), ...optionsFor(days, dayName, setHovered) },
      [
        rows.map((_, index) => index),
        rows.map((row) => (row.estimated ? row.spent : null)),
        rows.map((row) => row.spent - row.estimated || null),
      ],
      element,
    )
    const resizes = new ResizeObserver(() => plot.setSize(size()))
    resizes.observe(element)
    const scheme = matchMedia("(prefers-color-scheme: dark)")
    scheme.onchange = () => plot.redraw()
    return () => {
      scheme.onchange = null
      resizes.disconnect()
      plot.destroy()
    }
  }, [JSON.stringify(rows)])

  const row = hovered === null ? undefined : rows[hovered]
  return (
    <section class="card stack">
      <div class="spread">
        <h2>
          Spend by day <small class="muted">UTC</small>
        </h2>
        <div class="legend">
          {row && (
            <b>
              {dayName(hovered ?? 0)}: {roughUsd(row.spent)}
            </b>
          )}
          <span>
            <i class="spent" /> settled
          </span>
          <span>
            <i class="estimated" /> estimated
          </span>
        </div>
      </div>
      <div ref={box} class="chart" aria-hidden="true" />
      <ul class="unseen" aria-label="Spend by day">
        {byDay.map(({ day, spent, estimated }) => (
          <li key={day}>
            {day}: {usd(spent)}
            {estimated > 0 && `, of which ${usd(estimated)} estimated`}
          </li>
        ))}
      </ul>
    </section>
  )
}
