import { readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"

const LAYERS = ["ports", "core", "adapters", "hosts"]

const imports = LAYERS.flatMap((layer) => readdirSync(layer, { recursive: true }).map((file) => join(layer, file)))
  .filter((file) => /\.tsx?$/.test(file))
  .flatMap((file) =>
    [
      ...readFileSync(file, "utf8").matchAll(/(?:^(?:import|export|\})\s(?:.* )?from |^import |\bimport\()"([^"]+)"/gm),
    ].map(([, name]) => ({
      file,
      local: name.startsWith("."),
      target: name.startsWith(".") ? join(dirname(file), name) : name,
    })),
  )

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
