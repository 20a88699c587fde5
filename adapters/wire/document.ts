import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml"

export type Path = ReadonlyArray<PropertyKey>

export interface Located {
  readonly document: Document
  /** The line of that field; or, if it is not there, of the nearest that would hold it. */
  readonly lineOf: (path: Path) => number
  /** Why the text is not YAML. It never quotes the text, which may have a key in it. */
  readonly flaw: { readonly line: number; readonly problem: string } | null
}

/** Parses a file that a person wrote, keeping the lines. JSON is read as the YAML that it also is. */
export const locate = (text: string, options: Parameters<typeof parseDocument>[1]): Located => {
  const lineCounter = new LineCounter()
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), {
    merge: true,
    prettyErrors: false,
    logLevel: "error",
    lineCounter,
    ...options,
  })
  const lineOf = (path: Path) => {
    let node: unknown = document.contents
    let offset = 0
    for (const step of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined
      node = isSeq(node) ? node.items[Number(step)] : pair?.value
      const named = pair?.key ?? node
      if (isNode(named)) offset = named.range?.[0] ?? offset
    }
    return lineCounter.linePos(offset).line
  }
  const [error] = document.errors
  const flaw = error && {
    line: lineCounter.linePos(error.pos[0]).line,
    problem: `not valid JSON or YAML (${error.message.split(/: |"|;/)[0]?.trim()})`,
  }
  return { document, lineOf, flaw: flaw ?? null }
}
