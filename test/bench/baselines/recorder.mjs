// Loaded into the real server. As it exits, it saves its last two commits of a spend to the file in RECORD_TO.
import { writeFileSync } from "node:fs"
import Database from "libsql"

const { exec, prepare } = Database.prototype
let [commits, statements] = [[], []]

Database.prototype.exec = function (text) {
  if (text === "COMMIT" && statements.some(({ text }) => text.startsWith("INSERT INTO spends")))
    commits = [...commits.slice(-1), statements]
  statements = []
  return exec.call(this, text)
}

Database.prototype.prepare = function (text) {
  const statement = prepare.call(this, text)
  for (const name of ["run", "get"]) {
    const step = statement[name].bind(statement)
    statement[name] = (params) => statements.push({ text, params }) && step(params)
  }
  return statement
}

process.on("exit", () => writeFileSync(process.env.RECORD_TO, JSON.stringify(commits)))
