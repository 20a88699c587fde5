import { type Chart, drawChart, type Series } from "./chart.ts"
import { html } from "./markup.ts"
import { REPORT_STYLE } from "./report-style.ts"
import type { Results } from "./simulate.ts"
import { dollars, faultsOf, humanOf, number, scopeOf, type Table, tablesOf, verdictOf } from "./summary.ts"
import { LEDGER_RULES } from "./violation.ts"

/** More colours than this cannot be told apart, so smaller spenders share one. */
const COLOURS = 7
const MAX_MULTIPLES = 24

const last = (values: ReadonlyArray<number>) => values.at(-1) ?? 0

const money = (name: string, colour: string, values: ReadonlyArray<number>): Series => ({
  name,
  colour,
  values,
  total: dollars(last(values)),
})

const chartsOf = ({ over_time, human, days, start }: Results) => {
  const draw = (chart: Omit<Chart, "startMs" | "days">) => drawChart({ ...chart, startMs: Date.parse(start), days })
  const groups = over_time.groups
    .toSorted((a, b) => last(b.spent_usd) - last(a.spent_usd))
    .map((group, rank) => ({ ...group, colour: rank < COLOURS ? `c${rank}` : "rest" }))
  const stacked = groups.slice(0, COLOURS).map(({ name, colour, spent_usd }) => money(name, colour, spent_usd))
  const rest = groups.slice(COLOURS).map(({ spent_usd }) => spent_usd)
  if (rest.length > 0) {
    const together = rest.reduce((sums, values) => sums.map((sum, index) => sum + (values[index] ?? 0)))
    stacked.push(money(`${rest.length} more`, "rest", together))
  }
  const answers = [
    ["approved", "c2"],
    ["rejected", "c3"],
    ["unanswered", "ghost"],
  ] as const
  return {
    total: draw({ title: "Spent so far, by agent", form: "stack", unit: "usd", series: stacked }),
    multiples: groups
      .toSorted((a, b) => last(b.tried_usd) - last(a.tried_usd))
      .slice(0, MAX_MULTIPLES)
      .map(({ name, colour, tried_usd, spent_usd }) =>
        draw({
          title: name,
          form: "overlay",
          unit: "usd",
          series: [money("tried", "ghost", tried_usd), money("spent", colour, spent_usd)],
        }),
      ),
    asks: draw({
      title: "Requests a day",
      form: "bars",
      unit: "count",
      series: answers.map(([name, colour]) => ({
        name,
        colour,
        values: human.by_day[name],
        total: number(human[name]),
      })),
    }),
  }
}

const drawTable = ({ title, textColumns, head, rows, foot }: Table) => {
  const align = (column: number) => (column < textColumns ? html` class="text"` : html``)
  const row = (cells: ReadonlyArray<string>) =>
    html`<tr>${cells.map((cell, column) => html`<td${align(column)}>${cell}</td>`)}</tr>\n`
  return html`<h2>${title}</h2><div class="table" tabindex="0" role="region" aria-label="${title}"><table>
<thead><tr>${head.map((cell, column) => html`<th scope="col"${align(column)}>${cell}</th>`)}</tr></thead>
<tbody>${rows.map(row)}</tbody>${foot ? html`<tfoot>${row(foot)}</tfoot>` : ""}</table></div>\n`
}

const figure = (name: string, value: string, note: string) =>
  html`<div><dt>${name}</dt><dd>${value}<small>${note}</small></dd></div>`

/** One page that loads nothing and runs nothing. */
export const htmlReport = (results: Results): string => {
  const { name, totals, human, violation, warnings, over_time } = results
  const charts = chartsOf(results)
  const tables = tablesOf(results).map(drawTable)
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width,initial-scale=1">
<title>${name} · SpendGate</title>${REPORT_STYLE}</head>
<body><main>
<p class="brand soft">SpendGate simulation</p><h1>${name}</h1><p class="soft">${scopeOf(results)}</p>
<p class="banner ${violation ? "broken" : "kept"}">${verdictOf(results)}${violation ? " The figures below stop at that step." : ""}</p>
${warnings.map((warning) => html`<p class="banner">${warning}</p>`)}
<dl>${[
    figure("Spent", dollars(totals.spent_usd), `of ${dollars(totals.tried_usd)} tried`),
    figure("With no human", dollars(totals.unattended_usd), `${dollars(totals.unattended_usd / results.days)} a day`),
    figure("Stopped", dollars(totals.stopped_usd), `${number(totals.stopped)} of ${number(totals.tried)} purchases`),
    figure("Human asked", number(human.asked), `${number(human.asked_while_asleep)} while asleep`),
  ]}</dl>
<h2>Spend over time</h2>${charts.total}
<h2>Tried and spent</h2>
<p class="soft">Running totals, each on its own scale.${over_time.groups.length > MAX_MULTIPLES ? ` These ${MAX_MULTIPLES} tried the most.` : ""}</p>
<div class="multiples">${charts.multiples}</div>
${tables.slice(0, 1)}
<p class="soft">Of what was spent, “No human” was approved by the policy alone, and “Unsettled” was held and never closed by its agent, which counts as spent.</p>
${tables.slice(1)}
<h2>The human</h2><p>${humanOf(results)}</p>${human.asked > 0 ? charts.asks : ""}
<h2>What was checked</h2><p>${faultsOf(results)} After every step, a second set of books checked that:</p>
<ul class="rules soft">${Object.values(LEDGER_RULES).map((rule) => html`<li>${rule}.</li>`)}</ul>
</main></body></html>
`.html
}
