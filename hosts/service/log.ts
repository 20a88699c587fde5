import * as Logger from "effect/Logger"

/** One line on standard error, which leaves standard output to MCP and to `--json`. */
export const lineLogger = Logger.replace(
  Logger.defaultLogger,
  Logger.make(({ logLevel, message }) =>
    console.error(`spendgate: ${logLevel.label.toLowerCase()}: ${[message].flat().join(" ")}`),
  ),
)
