import type { Host } from "./host.ts"
import type { Part } from "./options.ts"
import { type Given, parse, type Takes } from "./parse.ts"

export interface Description<T extends Takes> {
  readonly about: string
  /** Each as typed after the command's name. */
  readonly examples: ReadonlyArray<string>
  readonly takes: T
}

export interface Runnable extends Omit<Description<Takes>, "takes"> {
  /** As typed after `spendgate`, such as "keys create". */
  readonly name: string
  readonly parts: ReadonlyArray<Part>
  readonly run: (words: ReadonlyArray<string>, host: Host) => Promise<void>
}

/** A noun's commands: the bare noun, then its verbs. */
export type Family = readonly [Runnable, ...Array<Runnable>]

/** A first word. Its commands are loaded only when it is asked for. */
export type Noun = readonly [name: string, about: string, load: () => Promise<Family>]

export const command = <T extends Takes>(
  name: string,
  { takes, ...text }: Description<T>,
  handler: (given: Given<T>, host: Host) => Promise<void>,
): Runnable => ({
  name,
  ...text,
  parts: Object.values(takes),
  run: async (words, host) => handler(parse(takes, words), host),
})
