import * as Either from "effect/Either"
import { readUrl } from "../../adapters/wire/url.ts"

/** Settings by name: the process's environment, or a Worker's variables and secrets. */
export type Env = Readonly<Record<string, unknown>>

/** Something that the operator must put right. Its message is the whole report, on one line, and quotes no secret. */
export class SetupError extends Error {}

/** A blank setting is an absent one. Wrangler may hand over numbers. */
export const setting = (env: Env, name: string): string | null => {
  const value = env[name]
  return (typeof value === "string" || typeof value === "number" ? String(value).trim() : "") || null
}

/** One that will be sent in a header, where a stray character would make `fetch` quote it in an error. */
export const secretSetting = (env: Env, name: string): string | null => {
  const value = setting(env, name)
  if (value !== null && !/^[ -~]+$/.test(value))
    throw new SetupError(`${name} has a line break or another character that no key has.`)
  return value
}

/** Without trailing slashes. */
export const urlSetting = (env: Env, name: string): string | null => {
  const value = setting(env, name)
  return value && Either.getOrThrowWith(readUrl(name, value), (message) => new SetupError(message))
}
