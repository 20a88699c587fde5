import * as Effect from "effect/Effect"
import { Archives } from "../../../core/archive/service.ts"
import { ownerApi } from "../../wire/owner-api.ts"
import { type Route, route } from "./route.ts"

/** Room for the largest record, with its quotes escaped once more. */
const ROWS = { bodyLimit: 16 * 1_048_576 }

export const archiveRoutes: ReadonlyArray<Route> = [
  route(ownerApi.getExport, ({ key }) => Archives.outline(key)),
  route(ownerApi.exportPage, ({ key, body }) => Archives.page(key, body.table, body.after)),
  route(ownerApi.exportChanges, ({ key, body }) => Archives.changes(key, body.after)),
  route(ownerApi.beginImport, ({ key, body }) =>
    Archives.begin(key, { tables: body.tables, largestRowBytes: body.largest_row_bytes }),
  ),
  route(
    ownerApi.importRows,
    ({ key, body: { token, step, ...rows } }) => Effect.as(Archives.load(key, { token, step }, rows), { step }),
    ROWS,
  ),
  route(
    ownerApi.finishImport,
    ({ key, body: { token, step, last } }) => Effect.as(Archives.finish(key, { token, step }, last), { step }),
    ROWS,
  ),
]
