import { createInterface } from "node:readline"
import { CommandFailure, EXIT } from "./failure.ts"

export const hasTerminal = (): boolean => process.stdin.isTTY === true && process.stderr.isTTY === true

/** Asks on standard error, so that `--json | jq` still works. Ctrl-C and Ctrl-D end the command. */
export const ask = (question: string, { hidden }: { hidden: boolean }): Promise<string> =>
  new Promise((resolve, reject) => {
    // With no output to echo to, and the terminal's own echo off, nothing that is typed appears.
    const lines = createInterface({ input: process.stdin, output: hidden ? undefined : process.stderr, terminal: true })
    const cancel = () => {
      console.error()
      reject(new CommandFailure(EXIT.interrupted, "Cancelled."))
    }
    lines.once("close", cancel).question(question, (answer) => {
      lines.off("close", cancel).close()
      if (hidden) console.error()
      resolve(answer.trim())
    })
    if (hidden) process.stderr.write(question)
  })
