import { runToExit } from "./process.ts"
import { serveMcp } from "./stdio.ts"

/** `spendgate mcp`. It is bundled apart from the other commands, so that it loads only what it uses. */
export const main = (folder: string | undefined) => runToExit(() => serveMcp(process.env, folder))
