import { dirname } from "node:path"
import { expect, it } from "vitest"
import { LAYERS, readSources, sourcesOf, useCasesIn } from "./support/sources.ts"

const sources = readSources()
const { imports } = sources

const depthOf = (path) => LAYERS.indexOf(path.split("/")[0])

it("imports run from hosts to adapters to core to ports", () => {
  expect(imports.length).toBeGreaterThan(500)
  expect(
    imports.filter(({ file, local, target }) => local && (depthOf(target) < 0 || depthOf(target) > depthOf(file))),
  ).toEqual([])
})

it("core and ports import no package but effect", () => {
  expect(
    imports.filter(({ file, local, target }) => depthOf(file) <= 1 && !local && !target.startsWith("effect/")),
  ).toEqual([])
})

// Biome's noImportCycles does the same for files.
it("no folders import each other in a cycle", () => {
  const folderOf = (path) =>
    dirname(path)
      .split("/")
      .slice(0, path.startsWith("adapters/") && !path.startsWith("adapters/wire") ? 3 : 2)
      .join("/")
  let edges = imports
    .filter(({ local }) => local)
    .map(({ file, target }) => [folderOf(file), folderOf(target)])
    .filter(([from, to]) => from !== to)
  // Peels off folders that import nothing, and those that nothing imports. Only cycles survive.
  for (let before = -1; edges.length !== before; ) {
    before = edges.length
    const [sources, targets] = [0, 1].map((end) => new Set(edges.map((edge) => edge[end])))
    edges = edges.filter(([from, to]) => sources.has(to) && targets.has(from))
  }
  expect([...new Set(edges.map((edge) => edge.join(" → ")))]).toEqual([])
})

/** What else among the adapters each kind may import. The command line and the dashboard are clients of the API. */
const NEIGHBOURS = { inbound: ["wire", "sdk"], outbound: ["wire", "sql"], sdk: ["wire"], wire: [] }

it("no inbound adapter reaches an outbound one, nor the reverse", () => {
  const kindOf = (path) => /^adapters\/(\w+)/.exec(path)?.[1]
  const crossing = imports.filter(({ file, local, target }) => {
    const [from, to] = [kindOf(file), local ? kindOf(target) : undefined]
    return from && to && from !== to && !NEIGHBOURS[from].includes(to)
  })
  expect(crossing).toEqual([])
})

/** A backtest runs on a scratch ledger, to which no service is bound. */
const BESIDE_THE_SERVICES = ["adapters/inbound/embedded/backtest.ts → core/policy/backtest.ts#makeReplayer"]

const deepCallsIn = (given) => {
  const useCases = [...useCasesIn(given)].map((each) => each.split("#"))
  return given.imports
    .filter(({ file, target }) => /^adapters\/(inbound|wire|sdk)\//.test(file) && target.startsWith("core/"))
    .flatMap(({ file, target, values }) =>
      useCases
        .filter(([home, name]) => home === target && (values?.some(([value]) => value === name) ?? true))
        .map(([, name]) => `${file} → ${target}#${name}`),
    )
}

it("inbound adapters call core's services and plain rules, and no deeper use case", () => {
  expect(deepCallsIn(sources)).toEqual(BESIDE_THE_SERVICES)
})

it("that check tells a use case from a plain rule in the same file", () => {
  const door = `import {\n  budgetIn,\n  createBudget as make,\n  type updateBudget,\n} from "../../../core/budgets/manage.ts"`
  const inner = [...sources.texts].filter(([file]) => depthOf(file) <= 1)
  expect(deepCallsIn(sourcesOf(new Map([...inner, ["adapters/inbound/http/door.ts", door]])))).toEqual([
    "adapters/inbound/http/door.ts → core/budgets/manage.ts#createBudget",
  ])
})
