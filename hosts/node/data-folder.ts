import { accessSync, constants, existsSync, mkdirSync } from "node:fs"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import envPaths from "env-paths"
import { openSqlite, type SqliteDriver } from "../../adapters/sql/sqlite.ts"
import { type Env, SetupError, setting } from "../service/env.ts"

/** MCP clients pass arguments with no shell, so `~` arrives unexpanded. */
export const dataFolder = (env: Env, flag: string | undefined): string =>
  resolve(
    (flag?.trim() || setting(env, "SPENDGATE_DATA") || envPaths("spendgate", { suffix: "" }).data).replace(
      /^~(?=$|[/\\])/,
      homedir(),
    ),
  )

export const databaseIn = (folder: string): string => join(folder, "spendgate.db")

export const openDataFolder = async (folder: string): Promise<SqliteDriver> => {
  const file = databaseIn(folder)
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    accessSync(folder, constants.W_OK)
    if (existsSync(file)) accessSync(file, constants.W_OK)
  } catch (error) {
    throw new SetupError(
      `Cannot write to the data folder ${folder} (${(error as NodeJS.ErrnoException).code}). Choose another with --data or SPENDGATE_DATA.`,
    )
  }
  return openSqlite(file).catch((error: Error) => {
    throw new SetupError(`Cannot open ${file}: ${error.message}.`)
  })
}
