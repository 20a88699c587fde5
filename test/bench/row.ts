export const figure = (value, unit) => `${Number(value.toPrecision(3)).toLocaleString("en")} ${unit}`

const row = (work, [ours, baseline], unit) => ({
  work,
  ours: figure(ours, unit),
  baseline: figure(baseline, unit),
  ratio: ours / baseline,
})

export const atLeast = (target, work, pair, unit) => ({
  ...row(work, pair, unit),
  target: `≥ ${target}`,
  met: pair[0] / pair[1] >= target,
})

export const atMost = (target, work, pair, unit) => ({
  ...row(work, pair, unit),
  target: `≤ ${target}`,
  met: pair[0] / pair[1] <= target,
})

export const within = (limit, work, value, unit) => ({
  work,
  ours: figure(value, unit),
  target: `≤ ${limit} ${unit}`,
  met: value <= limit,
})
