import { setTimeout as sleep } from "node:timers/promises"
import { exportStore, type Source } from "../../../core/archive/export.ts"
import { type Destination, importStore } from "../../../core/archive/import.ts"
import { Archives } from "../../../core/archive/service.ts"
import { SYSTEM } from "../../../core/ledger/transact.ts"
import type { Cells } from "../../../ports/archive.ts"
import { Conflict } from "../../../ports/model/errors.ts"
import { type Call, SpendGateError } from "../../sdk/client/call.ts"
import { type Read, readArchive, writeArchive } from "./archive-file.ts"
import { command, type Family } from "./command.ts"
import { CommandFailure, EXIT, failed } from "./failure.ts"
import type { Host, Local, Target } from "./host.ts"
import { argument, data, json } from "./options.ts"
import { counted, show, utc } from "./output.ts"
import { asOwner, ownerCommand } from "./owner.ts"
import { withProgress } from "./progress.ts"

const PAUSES_MS = [250, 1000, 4000]

/** A long copy outlasts a server that is away for a moment. Every step but an import's first can be repeated. */
const patiently = async <A>(step: () => Promise<A>): Promise<A> => {
  for (const pauseMs of PAUSES_MS) {
    try {
      return await step()
    } catch (error) {
      if (!(error instanceof SpendGateError) || (error.status > 0 && error.status < 500)) throw error
    }
    await sleep(pauseMs)
  }
  return step()
}

const sourceAt = (call: Call): Source => ({
  outline: () => call("GET /v1/admin/export"),
  page: (table, after) => patiently(() => call("POST /v1/admin/export/page", { body: { table, after } })),
  changes: (after) => patiently(() => call("POST /v1/admin/export/changes", { body: { after } })),
})

const destinationAt = (call: Call): Destination => ({
  begin: ({ tables, largestRowBytes }) =>
    call("POST /v1/admin/import", { body: { tables, largest_row_bytes: largestRowBytes } }),
  load: (step, rows) => patiently(() => call("POST /v1/admin/import/rows", { body: { ...step, ...rows } })),
  finish: (step, last) => patiently(() => call("POST /v1/admin/import/finish", { body: { ...step, last } })),
})

const unownedAt = ({ run }: Local): Destination => ({
  begin: (contents) => run(Archives.begin(SYSTEM, contents)),
  load: (step, rows) => run(Archives.load(SYSTEM, step, rows)),
  finish: (step, last) => run(Archives.finish(SYSTEM, step, last)),
})

export const exportArchive: Family = [
  ownerCommand(
    "export",
    {
      about: "Write everything that is stored to one file, as of one moment. Spends can go on meanwhile.",
      examples: ["backup.jsonl.gz"],
      takes: { file: argument("file", "The archive to write. An earlier one is replaced once this one is whole.") },
    },
    async (call, { file, json }) => {
      const written = await withProgress("Exporting", null, (add) =>
        writeArchive(file, (sink) =>
          exportStore(sourceAt(call), {
            ...sink,
            write: (rows) => sink.write(rows).then(() => add(rows.table, rows.rows.length)),
          }),
        ),
      ).catch((error) => {
        throw error instanceof Conflict ? new CommandFailure(EXIT.notPossible, error.message) : error
      })
      show(json, { file, ...written }, ({ bytes, sequence, exported_at }) => [
        `Wrote ${file} (${counted(bytes, "byte")}), as of journal entry ${sequence} at ${utc(exported_at)}.`,
      ])
    },
  ),
]

const bytesOf = (row: Cells) =>
  row.reduce<number>((sum, cell) => sum + (typeof cell === "string" ? Buffer.byteLength(cell) : 8), 0)

/** Reads all of it, so that a bad one is refused before any store is touched. */
const check = (file: string) =>
  withProgress("Checking", null, async (add) => {
    let [count, largestRowBytes] = [0, 0]
    const ends: Array<Read> = []
    for await (const { table, rows } of readArchive(file, (read) => ends.push(read))) {
      for (const row of rows) largestRowBytes = Math.max(largestRowBytes, bytesOf(row))
      count += rows.length
      add(table, rows.length)
    }
    return { ...(ends[0] as Read), count, largestRowBytes }
  })

const into = async (host: Host, target: Target, fill: (store: Destination) => Promise<void>) => {
  const filled =
    !("url" in target) &&
    (await host.using(
      target.store,
      async (local) => (await local.run(Archives.isUnowned())) && fill(unownedAt(local)).then(() => true),
      { create: true },
    ))
  if (!filled) await asOwner(host, target, (call) => fill(destinationAt(call)))
}

export const importArchive: Family = [
  command(
    "import",
    {
      about: "Fill a store that has no spends or budgets from an archive. It ends with all spending frozen.",
      examples: ["backup.jsonl.gz", "backup.jsonl.gz --data ./new-folder"],
      takes: { file: argument("file", "An archive that `spendgate export` wrote."), json, data },
    },
    async ({ file, json, data }, host) => {
      const target = host.targetOf(data)
      const { header, ending, count, largestRowBytes } = await check(file)
      const archived = readArchive(file, (again) => {
        if (again.ending.sha256 !== ending.sha256) throw failed(`${file} was replaced during the import.`)
      })
      let begun = false
      await into(host, target, (store) =>
        withProgress("Importing", count, (add) =>
          importStore(
            {
              ...store,
              begin: async (contents) => {
                const reply = await store.begin(contents)
                begun = true
                return reply
              },
              load: (step, rows) => store.load(step, rows).then(() => add(rows.table, rows.rows.length)),
            },
            { tables: header.tables, largestRowBytes },
            archived,
          ),
        ),
      ).catch((error) => {
        if (begun) console.error("spendgate: The import is unfinished. The store approves nothing until one finishes.")
        throw error
      })
      show(json, { file, ...ending, frozen: true }, ({ sequence, exported_at }) => [
        `Imported ${file}, as of journal entry ${sequence} at ${utc(exported_at)}.`,
        "All spending is frozen. Check the budgets and keys, and then run: spendgate freeze off",
      ])
    },
  ),
]
