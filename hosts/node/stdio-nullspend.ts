import { type Env, SetupError } from "../service/env.ts"

export const serveOnNullSpend = async (_env: Env, _stopping: Promise<void>): Promise<void> => {
  throw new SetupError("NULLSPEND_URL is not supported by this build.")
}
