import * as Redacted from "effect/Redacted"
import { type Env, read, secret, url } from "./setting.ts"

export { type Env, SetupError } from "./setting.ts"

export const urlSetting = (env: Env, name: string): string | null => read(env, url(name))

export const secretSetting = (env: Env, name: string): string | null => {
  const value = read(env, secret(name))
  return value && Redacted.value(value)
}
