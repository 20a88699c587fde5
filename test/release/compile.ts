import { execFile } from "node:child_process"
import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { promisify } from "node:util"
import { fixture, HERE } from "./stage.ts"

/** An app's folder. It is inside the repository so that it finds effect and viem. */
export const APP = resolve("dist/release")

export const FILE_MARK = "//// "

const run = (file, args) =>
  promisify(execFile)(file, args).then(
    ({ stdout }) => stdout,
    ({ stdout, stderr }) => Promise.reject(new Error(`${stdout}${stderr}`)),
  )

export const tsc = (...args) => run(resolve("node_modules/.bin/tsc"), args)

const write = (path, text) => {
  mkdirSync(dirname(join(APP, path)), { recursive: true })
  writeFileSync(join(APP, path), text)
}

/** Installs the build in the working folder as the app's `spendgate`. */
export const install = async () => {
  rmSync(APP, { recursive: true, force: true })
  write("package.json", '{"private":true}')
  for (const path of ["package.json", "dist/lib"])
    cpSync(path, join(APP, "node_modules/spendgate", path), { recursive: true })
  await tsc("-p", "tsconfig.build.json", "--outDir", join(APP, "node_modules/spendgate/dist/types"))
}

/** Compiles one of the files under app/, strictly. */
export const compile = (name, ...flags) => {
  cpSync(join(HERE, "app", name), join(APP, name))
  const compilerOptions = { strict: true, skipLibCheck: true, module: "NodeNext", target: "ES2022", types: ["node"] }
  write(`${name}.json`, JSON.stringify({ compilerOptions: { ...compilerOptions, rootDir: "." }, files: [name] }))
  return tsc("-p", join(APP, `${name}.json`), ...flags)
}

export const runProgram = async (server, ownerKey) => {
  await compile("program.mts")
  return run(process.execPath, [join(APP, "program.mjs"), server.url, ownerKey, join(APP, "app.db")])
}

/** Installs the release's declarations beside it, as `released`. */
export const installReleasedTypes = () => {
  for (const part of fixture("types.txt").split(FILE_MARK).slice(1)) {
    const [path, ...lines] = part.split("\n")
    write(join("node_modules/released", path), lines.join("\n"))
  }
}
