import * as Config from "effect/Config"
import * as ConfigError from "effect/ConfigError"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import { readUrl } from "../../adapters/wire/url.ts"

/** Settings by name: the process's environment, or a Worker's variables and secrets. */
export type Env = Readonly<Record<string, unknown>>

/** Something that the operator must put right. Its message is the whole report, on one line, and quotes no secret. */
export class SetupError extends Error {
  override readonly name = "SetupError"
}

/** Values are trimmed, and a blank one is an absent one. Wrangler may hand over numbers. */
const providerOf = (env: Env) =>
  ConfigProvider.fromMap(
    new Map(
      Object.entries(env).flatMap(([name, value]) => {
        const text = typeof value === "string" || typeof value === "number" ? String(value).trim() : ""
        return text === "" ? [] : [[name, text] as const]
      }),
    ),
  )

const firstMessage = (error: ConfigError.ConfigError): string =>
  "left" in error ? firstMessage(error.left) : error.message

/** Reads a `Config`, or runs what reads several. Throws `SetupError`. */
export const read = <A>(env: Env, config: Effect.Effect<A, ConfigError.ConfigError>): A =>
  Either.getOrThrowWith(
    Effect.runSync(Effect.either(Effect.withConfigProvider(config, providerOf(env)))),
    (error) => new SetupError(firstMessage(error)),
  )

/** The message is a whole sentence that names the setting. */
export const invalid = (message: string) => ConfigError.InvalidData([], message)

/** Reads further a setting that is set, or refuses it with a sentence. */
export const checked = <A, B>(config: Config.Config<A | null>, check: (value: A) => Either.Either<B, string>) =>
  Config.mapOrFail(config, (value) => (value === null ? Either.right(null) : Either.mapLeft(check(value), invalid)))

export const requiring = <A>(config: Config.Config<A | null>, holds: (value: A) => boolean, message: string) =>
  checked(config, (value) => (holds(value) ? Either.right(value) : Either.left(message)))

export const text = (name: string): Config.Config<string | null> => Config.withDefault(Config.string(name), null)

/** Without trailing slashes. */
export const url = (name: string) => checked(text(name), (value) => readUrl(name, value))

/** Checked, but kept as typed: to a receiver or an issuer, a trailing slash makes another address. */
export const endpoint = (name: string) => checked(text(name), (typed) => Either.map(readUrl(name, typed), () => typed))

/** One that will be sent in a header, where a stray character would make `fetch` quote it in an error. */
export const secret = (name: string) =>
  checked(text(name), (value) =>
    /^[ -~]+$/.test(value)
      ? Either.right(Redacted.make(value))
      : Either.left(`${name} has a line break or another character that no key has.`),
  )
