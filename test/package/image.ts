import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs"
import { basename, join, resolve } from "node:path"
import { run } from "../support/examples.ts"
import { tempFolder } from "../support/hosts.ts"

const linesOf = (file) =>
  readFileSync(file, "utf8")
    .replaceAll("\\\n", "")
    .split("\n")
    .filter((line) => line !== "" && !line.startsWith("#"))

/** What Docker would send to the builder: the last pattern that matches a path, or a folder above it, decides. */
const contextFor = (dockerfile) => {
  const rules = linesOf(`${dockerfile}.dockerignore`).map((line) => ({
    keeps: line.startsWith("!"),
    pattern: new RegExp(`^${line.replace(/^!/, "").replaceAll(".", "\\.").replaceAll("*", "[^/]*")}(/|$)`),
  }))
  const filter = (path) => rules.findLast(({ pattern }) => pattern.test(path))?.keeps ?? true
  const context = tempFolder()
  for (const name of readdirSync(".").filter(filter)) cpSync(name, join(context, name), { recursive: true, filter })
  return context
}

/** An empty folder stands in for the base image, with this machine's Node and npm. */
const emptyStage = () => {
  const root = tempFolder()
  chmodSync(root, 0o755)
  mkdirSync(join(root, "usr/local/bin"), { recursive: true })
  return { root, cwd: root, env: { PATH: `${root}/usr/local/bin:${process.env.PATH}` }, user: {}, volumes: [] }
}

/**
 * Runs a Dockerfile's steps with no Docker, and gives its last stage. Absolute paths move under the stage's folder.
 * Only root can act as another user, so anyone else stands in for the image's.
 */
export const buildImage = async (dockerfile) => {
  const stages = new Map([[undefined, { root: contextFor(dockerfile) }]])
  const asUser = (text) =>
    process.getuid() === 0 ? text : text.replace(/\b\d+:\d+\b/g, `${process.getuid()}:${process.getgid()}`)
  let stage
  const inside = (text) => text.replace(/(?<=^|[ =])\/(?=\w)/g, `${stage.root}/`)
  const steps = {
    FROM: (text) => {
      stage = emptyStage()
      stages.set(/ AS (\w+)$/.exec(text)?.[1] ?? stages.size, stage)
    },
    WORKDIR: (path) => {
      stage.cwd = resolve(stage.cwd, inside(path))
      mkdirSync(stage.cwd, { recursive: true })
    },
    COPY: (text) => {
      const [, from, sources, target] = /^(?:--from=(\w+) )?(.+) (\S+)$/.exec(text)
      for (const source of sources.split(" ").map((path) => join(stages.get(from).root, path))) {
        const name = target.endsWith("/") && statSync(source).isFile() ? basename(source) : ""
        cpSync(source, resolve(stage.cwd, inside(target), name), { recursive: true, verbatimSymlinks: true })
      }
    },
    RUN: (script) =>
      run("sh", ["-c", inside(asUser(script))], {
        cwd: stage.cwd,
        env: { ...process.env, ...stage.env },
        ...stage.user,
      }),
    USER: (text) => {
      const [uid, gid] = asUser(text).split(":").map(Number)
      stage.user = { uid, gid }
    },
    ENV: (text) => Object.assign(stage.env, Object.fromEntries([inside(text).split("=")])),
    VOLUME: (path) => stage.volumes.push(inside(path)),
    EXPOSE: (port) => Object.assign(stage, { port }),
    HEALTHCHECK: (text) => Object.assign(stage, { healthCheck: JSON.parse(text.split(" CMD ")[1]) }),
    CMD: (text) => Object.assign(stage, { command: JSON.parse(text) }),
  }
  for (const line of linesOf(dockerfile)) {
    const [, name, text] = /^(\S+) (.*)$/.exec(line)
    if (!(name in steps)) throw new Error(`This stand-in for Docker does not know ${name}.`)
    await steps[name](text)
  }
  return stage
}
