import * as Effect from "effect/Effect"
import { Catalogues, type Edition, type StoredCatalogue } from "../../../../ports/catalogues.ts"
import { type Driver, readDocs, readRows, sql, write } from "./driver.ts"

/** A dump writes a row as one statement, with its quotes doubled, and D1 takes at most 100,000 bytes of statement. */
const PART_LENGTH = 49_000

const partsOf = ({ edition, text }: StoredCatalogue) => [
  JSON.stringify(edition),
  ...Array.from({ length: Math.ceil(text.length / PART_LENGTH) }, (_, at) =>
    text.slice(at * PART_LENGTH, (at + 1) * PART_LENGTH),
  ),
]

export const sqlCatalogues = (driver: Driver) =>
  Catalogues.of({
    edition: Effect.map(
      readDocs<Edition>(driver, sql`SELECT doc FROM price_catalogue WHERE part = 0`),
      ([edition]) => edition ?? null,
    ),
    load: Effect.map(
      readRows<{ doc: string }>(driver, sql`SELECT doc FROM price_catalogue ORDER BY part`),
      ([first, ...rest]) =>
        first === undefined ? null : { edition: JSON.parse(first.doc), text: rest.map(({ doc }) => doc).join("") },
    ),
    replace: (catalogue) => {
      const parts = catalogue === null ? [] : partsOf(catalogue)
      const inserts = parts.map((doc, part) => sql`INSERT INTO price_catalogue (part, doc) VALUES (${part}, ${doc})`)
      return Effect.asVoid(write(driver, sql`DELETE FROM price_catalogue`, ...inserts))
    },
  })
