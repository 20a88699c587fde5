import { beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { OWNER_KEY, startNode } from "../support/hosts.ts"
import { compile, install, installReleasedTypes, runProgram } from "./compile.ts"
import { fixture, linesOf } from "./stage.ts"
import { REQUIRED, SURFACE } from "./surface.ts"

it.each(Object.keys(SURFACE))(
  "the released %s are all still there, and require nothing more",
  async (part) => {
    const released = new Set(linesOf(fixture(`${part}.txt`)))
    const today = new Set(await SURFACE[part]())
    const isDemand = (line) => line.endsWith(REQUIRED)
    const ownerOf = (line) => line.slice(0, line.lastIndexOf("."))
    expect({
      gone: [...released].filter((line) => !isDemand(line) && !today.has(line)),
      demanded: [...today].filter((line) => isDemand(line) && !released.has(line) && released.has(ownerOf(line))),
    }).toEqual({ gone: [], demanded: [] })
  },
  180_000,
)

describe("an app written against the release", () => {
  beforeAll(install, 180_000)

  it("can still build every exported record, and implement every port", async () => {
    installReleasedTypes()
    expect(await compile("types.mts", "--noEmit")).toBe("")
  }, 180_000)

  it("compiles, and prints what it printed", async () => {
    const server = await startNode()
    onTestFinished(() => server.stop())
    expect(await runProgram(server, OWNER_KEY)).toBe(fixture("program.txt"))
  }, 180_000)
})
