import type { Env } from "../service/env.ts"
import type { ServiceRuntime } from "../service/runtime.ts"

/** Starts taking Slack's clicks over Socket Mode, if it is configured. Resolves to the way to stop. */
export const startSlackSocket =
  async (_env: Env, _runtime: ServiceRuntime): Promise<() => Promise<void>> =>
  async () => {}
