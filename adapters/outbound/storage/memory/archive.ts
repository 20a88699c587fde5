import * as Effect from "effect/Effect"
import { Archive } from "../../../../ports/archive.ts"
import { Conflict } from "../../../../ports/model/errors.ts"

const refused = Effect.fail(
  new Conflict({
    code: "no_database",
    message: "This server keeps its data in memory, which cannot be exported or imported. Start it without --memory.",
  }),
)

const refuse = () => refused

export const noArchive = Archive.of({
  outline: refused,
  occupancy: refused,
  page: refuse,
  changes: refuse,
  begin: refuse,
  load: refuse,
  finish: refuse,
})
