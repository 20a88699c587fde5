import { spawn } from "node:child_process"
import { once } from "node:events"
import { BIN, OFFLINE, tempFolder } from "./hosts.ts"

/** Runs a command on a real terminal (util-linux's `script`), and types `keys` once it has asked. */
export const onTerminal = async (args, env, question, keys) => {
  const child = spawn("script", ["-qec", `'${process.execPath}' '${BIN}' ${args}`, "/dev/null"], {
    env: { PATH: process.env.PATH, HOME: tempFolder(), ...OFFLINE, ...env },
  })
  let screen = ""
  child.stdout.on("data", async (chunk) => {
    const asked = screen.includes(question)
    screen += chunk
    if (!asked && screen.includes(question)) child.stdin.write(typeof keys === "string" ? keys : await keys())
  })
  const [code] = await once(child, "close")
  return { code, screen }
}
