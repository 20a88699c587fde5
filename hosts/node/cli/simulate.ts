import * as Command from "@effect/cli/Command"

export const simulateCommand = Command.make("simulate")
