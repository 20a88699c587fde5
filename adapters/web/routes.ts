import * as Effect from "effect/Effect"
import type { Handled, Route } from "../http/route.ts"

export const webRoutes: ReadonlyArray<Route> = []

/** A link that signs its first visitor in to the dashboard; null if there is no owner key to sign in as. */
export const signInLink = (_origin: string): Handled<string | null> => Effect.succeed(null)
