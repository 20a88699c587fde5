import * as Effect from "effect/Effect"
import { CatalogueReader, Catalogues } from "../../ports/catalogues.ts"
import { Deployment } from "../../ports/deployment.ts"
import { Ledger } from "../../ports/ledger.ts"
import { Prices } from "../../ports/prices.ts"
import { layerOf, type Methods, traced } from "../ledger/service.ts"
import { catalogues, resetCatalogue, updateCatalogue } from "./catalogue.ts"
import { priceOf } from "./show.ts"
import { tryCall } from "./trial.ts"

const useCases = traced("Pricing", { priceOf, tryCall, catalogues, update: updateCatalogue, reset: resetCatalogue })

/** What models cost, and the catalogue that says so. */
export class Pricing extends Effect.Tag("spendgate/Pricing")<Pricing, Methods<typeof useCases>>() {
  static readonly layer = layerOf(Pricing, useCases, [Ledger, Deployment, Prices, Catalogues, CatalogueReader])
}
