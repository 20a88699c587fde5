import { readFileSync } from "node:fs"
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import { launch, startNode, tempFolder } from "../support/hosts.ts"
import { mcpOverHttp, mcpOverStdio } from "../support/mcp.ts"
import { settings } from "./settings.ts"
import { linesOf } from "./stage.ts"

/** Each part of the surface is a list of facts, one a line, so that "nothing was taken away" is a subset. */
const facts = (lines) => [...new Set(lines)].sort()

export const REQUIRED = " is required"

/** A JSON Schema's fields, types, allowed values and, for an input, what it requires. */
const fieldsOf = (schema, at, context, within = []) => {
  if (typeof schema !== "object" || schema === null || within.includes(schema.$ref)) return []
  const inner = (each, path) => fieldsOf(each, path, context, schema.$ref ? [...within, schema.$ref] : within)
  if (schema.$ref) {
    const [, ...steps] = schema.$ref.split("/")
    return inner(
      steps.reduce((node, step) => node?.[step], context.root),
      at,
    )
  }
  const values = schema.enum ?? ("const" in schema ? [schema.const] : [])
  return [
    at,
    ...[schema.type ?? []].flat().map((type) => `${at}: ${type}`),
    ...values.map((value) => `${at} = ${JSON.stringify(value)}`),
    ...(context.isInput ? (schema.required ?? []) : []).map((name) => `${at}.${name}${REQUIRED}`),
    ...Object.entries(schema.properties ?? {}).flatMap(([name, each]) => inner(each, `${at}.${name}`)),
    ...[schema.anyOf, schema.oneOf, schema.allOf].flatMap((list) => list ?? []).flatMap((each) => inner(each, at)),
    ...inner(schema.items, `${at}[]`),
  ]
}

const operationOf = (root, at, { parameters = [], requestBody, responses }) => {
  const inBody = (message, path, isInput) =>
    Object.values(message?.content ?? {}).flatMap(({ schema }) => fieldsOf(schema, path, { root, isInput }))
  return [
    at,
    `${at} query`,
    ...parameters
      .filter((each) => each.in === "query")
      .flatMap(({ name, schema, required }) => [
        ...fieldsOf(schema, `${at} query.${name}`, { root, isInput: true }),
        ...(required ? [`${at} query.${name}${REQUIRED}`] : []),
      ]),
    ...inBody(requestBody, `${at} body`, true),
    ...Object.entries(responses)
      .filter(([status]) => status.startsWith("2"))
      .flatMap(([status, response]) => inBody(response, `${at} ${status}`, false)),
  ]
}

const PAGES = ["/", "/pricing", "/pro", "/privacy", "/terms", "/app", "/llms.txt", "/openapi.json"]

const withServer = async (use) => {
  const server = await startNode({ SLACK_SIGNING_SECRET: "secret" })
  return use(server).then(facts).finally(server.stop)
}

const routes = () =>
  withServer(async (server) => {
    const root = (await server.call("GET", "/openapi.json")).body
    const pages = PAGES.map(async (path) => {
      const { status, headers } = await server.call("GET", path)
      return `GET ${path} ${status} ${headers.get("content-type").split(";")[0]}`
    })
    const operations = Object.entries(root.paths).flatMap(([path, methods]) =>
      Object.entries(methods).flatMap(([method, each]) => operationOf(root, `${method.toUpperCase()} ${path}`, each)),
    )
    return [
      ...(await Promise.all(pages)),
      ...operations.filter((line) => !line.includes(" /nullspend-mcp/") || line.split(" ").length === 2),
    ]
  })

const manifest = () => JSON.parse(readFileSync("package.json", "utf8"))

const tools = () =>
  withServer(async (server) => {
    const { key } = await server.agent()
    const doors = {
      public: () => mcpOverHttp(server.url),
      agent: () => mcpOverHttp(server.url, key),
      stdio: () => mcpOverStdio({ SPENDGATE_DATA: tempFolder() }),
      "nullspend-mcp": () =>
        mcpOverStdio({ NULLSPEND_URL: server.url, NULLSPEND_API_KEY: key }, [manifest().bin["nullspend-mcp"]]),
    }
    const lists = Object.entries(doors).map(async ([door, connect]) => {
      const { client, close } = await connect()
      const listed = await client.listTools().finally(close)
      return listed.tools.flatMap(({ name, inputSchema: root }) =>
        fieldsOf(root, `${door} ${name}`, { root, isInput: true }),
      )
    })
    return (await Promise.all(lists)).flat()
  })

const exported = async () => {
  const { bin, exports } = manifest()
  const lists = Object.entries(exports).map(async ([entry, paths]) => {
    const module = await import(pathToFileURL(resolve(paths.default)).href)
    return [...Object.keys(module), ...Object.keys(module.Owner ?? {}).map((name) => `Owner.${name}`)].map(
      (name) => `spendgate${entry.slice(1)} ${name}`,
    )
  })
  return facts([...Object.keys(bin).map((name) => `bin ${name}`), ...(await Promise.all(lists)).flat()])
}

/** The first column of one section of a command's help. */
const termsIn = (help, title) =>
  linesOf(new RegExp(`^${title}:\\n((?: .*\\n)+)`, "m").exec(help)?.[1] ?? "").map((row) => row.trim().split("  ")[0])

const commandsUnder = async (command) => {
  const { stdout } = await launch([...command.split(" ").filter(Boolean), "--help"]).exited
  const flags = termsIn(stdout, "Options").flatMap((term) => term.match(/(?<![\w-])--?[a-z][\w-]*/g))
  const lines = [command, ...flags.map((flag) => `${command} ${flag}`)]
  const below = termsIn(stdout, "Commands")
  if (command === "") for (const each of below) lines.push(...(await commandsUnder(each)))
  else lines.push(...(await Promise.all(below.map(commandsUnder))).flat())
  return lines.filter(Boolean)
}

/** Ways to read the public surface of the build in the working folder. */
export const SURFACE = {
  exports: exported,
  routes,
  tools,
  commands: () => commandsUnder("").then(facts),
  settings: () => settings().then(facts),
}
