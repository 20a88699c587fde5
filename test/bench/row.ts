export const figure = (value, unit) => `${Number(value.toPrecision(3)).toLocaleString("en")} ${unit}`.trim()

/** A measurement is a number, or `{ value, tail }` where latencies are to be shown beside it. */
export const numberIn = (measured) => measured.value ?? measured

const shown = (measured, unit) => `${figure(numberIn(measured), unit)}${measured.tail ? ` (${measured.tail})` : ""}`

export const percentile = (share, values) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)]

export const median = (values) => percentile(0.5, values)

const p99 = (times) => `p99 ${figure(percentile(0.99, times), "ms")}`

export const latencyOf = (times) => ({ value: median(times), tail: p99(times) })

export const rateOf = ({ perSecond, times }) => ({
  value: perSecond,
  tail: `median ${figure(median(times), "ms")}, ${p99(times)}`,
})

/** What a go-between adds to the median. The 99th percentile stays that of the whole call. */
export const added = (through, direct) => ({ ...through, value: through.value - direct.value })

const row = (work, [ours, baseline], unit) => ({
  work,
  ours: shown(ours, unit),
  baseline: shown(baseline, unit),
  ratio: numberIn(ours) / numberIn(baseline),
})

export const atLeast = (target, ...figures) => {
  const made = row(...figures)
  return { ...made, target: `≥ ${target}`, met: made.ratio >= target }
}

export const atMost = (target, ...figures) => {
  const made = row(...figures)
  return { ...made, target: `≤ ${Number(target.toPrecision(2))}`, met: made.ratio <= target }
}

export const within = (limit, work, value, unit) => ({
  work,
  ours: figure(value, unit),
  target: `≤ ${figure(limit, unit)}`,
  met: value <= limit,
})
