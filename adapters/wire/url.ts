import * as Either from "effect/Either"

/** The address of a server, without trailing slashes. A refusal names the setting or option, and never quotes it. */
export const readUrl = (name: string, text: string): Either.Either<string, string> => {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text))
    return Either.left(`${name} must be a URL that starts with http:// or https://.`)
  const { username, password } = new URL(text)
  if (username !== "" || password !== "") return Either.left(`${name} must not contain a user name or password.`)
  return Either.right(text.replace(/\/+$/, ""))
}
