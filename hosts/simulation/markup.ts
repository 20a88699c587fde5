/** Text that is already HTML. Anything else that is put in a template is escaped. */
export interface Markup {
  readonly html: string
}

type Part = string | number | Markup | ReadonlyArray<Markup>

const render = (part: Part): string => {
  if (typeof part !== "object") return String(part).replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`)
  return "html" in part ? part.html : part.map(render).join("")
}

export const html = (strings: TemplateStringsArray, ...parts: ReadonlyArray<Part>): Markup => ({
  html: String.raw({ raw: strings }, ...parts.map(render)),
})
