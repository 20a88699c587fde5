import { createHash } from "node:crypto"
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs"

const compile = async (content) => {
  const { default: solc } = await import("solc")
  const input = {
    language: "Solidity",
    sources: { "token.sol": { content } },
    settings: {
      optimizer: { enabled: true },
      viaIR: true,
      evmVersion: "cancun",
      outputSelection: { "*": { "*": ["abi", "evm.deployedBytecode.object"] } },
    },
  }
  const { errors = [], contracts } = JSON.parse(solc.compile(JSON.stringify(input)))
  const failure = errors.find(({ severity }) => severity === "error")
  if (failure) throw new Error(failure.formattedMessage)
  return contracts["token.sol"]
}

/** The contracts of anvil-token.sol by name. Compiling takes seconds, so the output is kept under its source's hash. */
export const compiledContracts = async () => {
  const source = readFileSync(new URL("anvil-token.sol", import.meta.url), "utf8")
  const cache = `dist/contracts/${createHash("sha256").update(source).digest("hex").slice(0, 16)}.json`
  if (!existsSync(cache)) {
    mkdirSync("dist/contracts", { recursive: true })
    // Another test file may be reading it already.
    writeFileSync(`${cache}.${process.pid}`, JSON.stringify(await compile(source)))
    renameSync(`${cache}.${process.pid}`, cache)
  }
  return JSON.parse(readFileSync(cache, "utf8"))
}
