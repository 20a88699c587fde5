// A bare node:http handler with one durable upsert.
import { createServer } from "node:http"
import Database from "libsql"

const database = new Database(process.argv[2])
database.exec(
  "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE counts (name TEXT PRIMARY KEY, count INTEGER)",
)
const upsert = database.prepare("INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1")

const server = createServer((request, response) => {
  let body = ""
  request.on("data", (chunk) => {
    body += chunk
  })
  request.on("end", () => {
    upsert.run([JSON.parse(body).merchant])
    response.end('{"verdict":"approve"}')
  })
}).listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`))
