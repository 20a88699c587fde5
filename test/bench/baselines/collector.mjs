import { createServer } from "node:http"

// Takes traces and drops them. A GET says how many batches have come.
let batches = 0
const server = createServer((request, response) => {
  if (request.method === "POST") batches++
  request.resume().on("end", () => response.end(request.method === "POST" ? "" : String(batches)))
})
server.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`))
