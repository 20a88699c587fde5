const SNAPSHOT = /([-@](\d{4}-\d\d-\d\d|\d{8}|\d{3,4})|[-:]latest)$/

/** A model's name without its vendor and its snapshot's date. */
export const baseModel = (name: string): string => name.trim().toLowerCase().replace(/^.*\//, "").replace(SNAPSHOT, "")

/** Digits that a letter follows are a size, as in `70b`. */
const VERSION = /(?<!\d)\d{1,2}(?:[.-]\d{1,2})*(?![a-z\d])/

const versioned = (name: string) => {
  const undated = name.trim().toLowerCase().replace(SNAPSHOT, "")
  return { name, family: undated.replace(VERSION, "#"), version: VERSION.exec(undated)?.[0].replaceAll("-", ".") }
}

/** The names that differ from `model` only in their version, newest first. */
export const siblingsOf = (model: string, names: ReadonlyArray<string>): ReadonlyArray<string> => {
  const { family } = versioned(model)
  return names
    .map(versioned)
    .flatMap(({ name, version, ...other }) => (version && other.family === family ? [{ name, version }] : []))
    .sort((a, b) => b.version.localeCompare(a.version, "en", { numeric: true }))
    .map(({ name }) => name)
}

/** Bedrock writes `us.anthropic.claude-…-v1:0`, and OpenRouter `openai/gpt-4o:nitro`. */
const HOST_PREFIX = /^(.*\/)?([a-z-]+\.)*/
const HOST_SUFFIX = /(-v\d+(:\d+)?|:[a-z]+)$/

/** Every name by which a rule that tightens knows a model: its own, and those without its vendor or its snapshot. */
export const namesOfModel = (name: string): ReadonlyArray<string> => {
  const plain = name.replace(HOST_SUFFIX, "")
  const versions = [name, plain, plain.replace(SNAPSHOT, "")]
  return [...new Set(versions.flatMap((each) => [each, each.replace(/^.*\//, ""), each.replace(HOST_PREFIX, "")]))]
}
