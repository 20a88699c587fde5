import { type Env, SetupError } from "../service/env.ts"

export const relayTo = async (_url: string, _env: Env, _stopping: Promise<void>): Promise<void> => {
  throw new SetupError("SPENDGATE_URL is not supported by this build.")
}
