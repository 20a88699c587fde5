import * as Effect from "effect/Effect"
import { Pricing } from "../../../core/prices/service.ts"
import { ownerApi } from "../../wire/owner-api.ts"
import { presentCatalogues, presentPrice, presentTrial } from "../../wire/prices.ts"
import { type Route, route } from "./route.ts"

export const priceRoutes: ReadonlyArray<Route> = [
  route(ownerApi.getPrice, ({ key, query }) => Effect.map(Pricing.priceOf(key, query), presentPrice)),
  route(ownerApi.tryCall, ({ key, body }) => Effect.map(Pricing.tryCall(key, body), presentTrial)),
  route(ownerApi.getCatalogue, ({ key }) => Effect.map(Pricing.catalogues(key), presentCatalogues)),
  route(
    ownerApi.putCatalogue,
    ({ key, body }) =>
      Effect.map(Pricing.update(key, body.catalogue), ({ added, repriced, ...now }) => ({
        ...presentCatalogues(now),
        added,
        repriced,
      })),
    { bodyLimit: 4 * 1_048_576 },
  ),
  route(ownerApi.deleteCatalogue, ({ key }) => Effect.map(Pricing.reset(key), presentCatalogues)),
]
