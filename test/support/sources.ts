import { readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"

export const LAYERS = ["ports", "core", "adapters", "hosts"]

const IMPORT =
  /(?:^(?:import|export)\s+(type\s+)?(\{[^}]*\}|\* as \w+|[\w, {}]+?)\s+from |^import |\bimport\()"([^"]+)"/gm

/** `[exported, local]` for each value that an import names. Null if it takes the whole module. */
const valuesIn = (onlyTypes, clause) => {
  if (onlyTypes) return []
  if (!clause?.startsWith("{")) return null
  return [...clause.matchAll(/(type\s+)?(\w+)(?:\s+as\s+(\w+))?/g)]
    .filter(([, type]) => !type)
    .map(([, , name, local = name]) => [name, local])
}

/** Every source file's text by its path, and every import. */
export const sourcesOf = (texts) => ({
  texts,
  imports: [...texts].flatMap(([file, text]) =>
    [...text.matchAll(IMPORT)].map(([, onlyTypes, clause, name]) => ({
      file,
      local: name.startsWith("."),
      target: name.startsWith(".") ? join(dirname(file), name) : name,
      values: valuesIn(onlyTypes, clause),
    })),
  ),
})

export const readSources = () =>
  sourcesOf(
    new Map(
      LAYERS.flatMap((layer) => readdirSync(layer, { recursive: true }).map((file) => join(layer, file)))
        .filter((file) => /\.tsx?$/.test(file))
        .map((file) => [file, readFileSync(file, "utf8")]),
    ),
  )

/** Comments, text, types and property names, none of which calls anything. */
const NOT_A_CALL = /\/\*.*?\*\/|"(?:\\.|[^"\\\n])*"|\/\/[^\n]*|typeof \w+|(?<!\.)\.\w+|\b\w+\??: /gs

/** As `file#name`, each declaration in core that comes to a port, directly or through others. The rest are plain rules. */
export const useCasesIn = ({ texts, imports }) => {
  const reached = new Set()
  const mentions = new Map()
  for (const [file, text] of texts) {
    if (!/^(core|ports)\//.test(file)) continue
    const declarations = text
      .split(/^(?=(?:export )?(?:const|class|function|type|interface) )/m)
      .map((body) => [/^(?:export )?(?:const|class|function) (\w+)/.exec(body)?.[1], body])
      .filter(([name]) => name)
    const inScope = new Map([
      ...imports
        .filter((each) => each.file === file)
        .flatMap(({ target, values }) => (values ?? []).map(([name, local]) => [local, `${target}#${name}`])),
      ...declarations.map(([name]) => [name, `${file}#${name}`]),
    ])
    for (const [name, body] of declarations) {
      if (/extends Context\.Tag/.test(body)) reached.add(`${file}#${name}`)
      const words = body.replace(NOT_A_CALL, " ").match(/\w+/g)
      mentions.set(
        `${file}#${name}`,
        words.map((word) => inScope.get(word)),
      )
    }
  }
  for (let before = 0; reached.size !== before; ) {
    before = reached.size
    for (const [name, others] of mentions) if (others.some((other) => reached.has(other))) reached.add(name)
  }
  return new Set([...reached].filter((name) => name.startsWith("core/") && !name.includes("/service.ts#")))
}
