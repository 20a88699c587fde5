import * as Either from "effect/Either"

export const isPostgresUrl = (text: string): boolean => /^postgres(ql)?:\/\//i.test(text)

/**
 * The URL as it may be shown: with no password and no parameters. The refusal quotes none of it, and finishes a
 * sentence. A `/`, `?` or `#` in a password can leave a valid URL with the rest of the password in another part.
 */
export const shownAddress = (url: string): Either.Either<string, string> => {
  const parts = isPostgresUrl(url) && URL.canParse(url) ? new URL(url) : null
  if (parts === null || url.includes("#") || (parts.pathname + parts.search).includes("@")) {
    return Either.left(
      "must look like postgres://user:password@host:5432/database, with one host, and with any @ / ? or # in a value percent-encoded.",
    )
  }
  return Either.right(`${parts.protocol}//${parts.username && `${parts.username}@`}${parts.host}${parts.pathname}`)
}
