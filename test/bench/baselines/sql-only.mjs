// The gate's writes with none of its thinking: a bare node:http handler that repeats recorded commits, sharing syncs
// as the gate does. Given an upstream, it relays each call between the two commits, a hold and its settle.
import { readFileSync } from "node:fs"
import { createServer, request as send } from "node:http"
import Database from "libsql"
import { renewed } from "./renew.mjs"

const [path, recorded, upstream] = process.argv.slice(2)
const commits = JSON.parse(readFileSync(recorded, "utf8")).slice(upstream ? -2 : -1)
const database = new Database(path)
database.exec("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000")
const prepared = new Map(commits.flat().map(({ text }) => [text, database.prepare(text)]))

const [queue, waiting] = [[], []]
const flush = () => {
  database.exec("BEGIN IMMEDIATE")
  for (const { text, params } of queue.splice(0)) prepared.get(text)[text.startsWith("SELECT") ? "get" : "run"](params)
  database.exec("COMMIT")
  for (const next of waiting.splice(0)) next()
}

const read = (stream, then) => {
  let body = ""
  stream.on("data", (chunk) => {
    body += chunk
  })
  stream.on("end", () => then(body, JSON.parse(body)))
}

let turn = 0
const server = createServer((request, response) =>
  read(request, (body) => {
    const [hold, settle] = renewed(commits, turn++)
    const answer = () => response.end('{"verdict":"approve"}')
    const relay = () =>
      send(upstream + request.url, { method: "POST" }, (reply) =>
        read(reply, (text) => response.end(text) && queue.push(...settle)),
      ).end(body)
    queue.push(...hold)
    if (waiting.push(upstream ? relay : answer) === 1) setImmediate(flush)
  }),
).listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`))
