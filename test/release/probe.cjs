// Loaded into a server before its own code. Each probe is on when its setting names a file.
const { appendFileSync, readFileSync } = require("node:fs")
const { createRequire } = require("node:module")

const { PROBE_CLOCK, PROBE_SQL } = process.env

if (PROBE_CLOCK) Date.now = () => Number(readFileSync(PROBE_CLOCK, "utf8"))

if (PROBE_SQL) {
  const Database = createRequire(process.argv[1])("libsql")
  const { prepare } = Database.prototype
  Database.prototype.prepare = function (text) {
    const statement = prepare.call(this, text)
    for (const method of ["run", "get", "all"]) {
      const original = statement[method].bind(statement)
      statement[method] = (params) => {
        const result = original(params)
        appendFileSync(PROBE_SQL, `${JSON.stringify({ text, params })}\n`)
        return result
      }
    }
    return statement
  }
}
