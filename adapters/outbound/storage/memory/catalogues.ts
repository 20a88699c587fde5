import * as Effect from "effect/Effect"
import { Catalogues, type StoredCatalogue } from "../../../../ports/catalogues.ts"

export const memoryCatalogues = () => {
  let stored: StoredCatalogue | null = null
  return Catalogues.of({
    edition: Effect.sync(() => stored?.edition ?? null),
    load: Effect.sync(() => stored),
    replace: (catalogue) =>
      Effect.sync(() => {
        stored = catalogue
      }),
  })
}
