import * as Either from "effect/Either"
import { InvalidInput } from "../../../ports/model/errors.ts"
import { readUrl } from "../../wire/url.ts"

/** An embedder's address for a service, to which paths are added. */
export const baseUrl = (name: string, text: string) =>
  readUrl(name, text.trim()).pipe(
    Either.filterOrLeft(
      (url) => !/[?#]/.test(url),
      () => `${name} must have no query or fragment.`,
    ),
    Either.mapLeft((message) => new InvalidInput({ code: "invalid_url", message })),
  )
