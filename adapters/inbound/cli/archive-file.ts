import { createHash, randomUUID } from "node:crypto"
import { createReadStream, rmSync } from "node:fs"
import { open, realpath, rename, stat } from "node:fs/promises"
import { pipeline } from "node:stream"
import { promisify } from "node:util"
import { createGunzip, gzip } from "node:zlib"
import * as Schema from "effect/Schema"
import type { Sink } from "../../../core/archive/export.ts"
import type { Position, Rows as TableRows } from "../../../ports/archive.ts"
import { AnyHeader, ARCHIVE, Ending, Header, Rows } from "../../wire/archive.ts"
import { CommandFailure, EXIT, failed } from "./failure.ts"

const MAX_LINE_BYTES = 128 * 1_048_576

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code

const damaged = (path: string, how: string) => failed(`${path} is cut or damaged: ${how}.`)

const notAnArchive = (path: string) => failed(`${path} is not an archive that \`spendgate export\` wrote.`)

/** Each with its line feed, and split at no other character. */
async function* linesIn(path: string): AsyncGenerator<Buffer> {
  let [parts, bytes, lines] = [[] as Array<Buffer>, 0, 0]
  try {
    for await (let chunk of pipeline(createReadStream(path), createGunzip(), () => {}) as AsyncIterable<Buffer>) {
      for (let end = chunk.indexOf(10); end !== -1; end = chunk.indexOf(10)) {
        yield Buffer.concat([...parts, chunk.subarray(0, end + 1)])
        ;[parts, bytes, lines, chunk] = [[], 0, lines + 1, chunk.subarray(end + 1)]
      }
      parts.push(chunk)
      bytes += chunk.length
      if (bytes > MAX_LINE_BYTES) break
    }
  } catch (error) {
    if (!codeOf(error)?.startsWith("Z_")) throw failed(`Cannot read ${path} (${codeOf(error)}).`)
    const { message } = error as Error
    throw lines === 0 && message === "incorrect header check" ? notAnArchive(path) : damaged(path, message)
  }
  if (bytes > 0) throw lines === 0 ? notAnArchive(path) : damaged(path, "a line has no end")
}

const parsed = (line: Buffer | undefined): unknown => {
  try {
    return JSON.parse(String(line))
  } catch {
    return undefined
  }
}

const [isRows, isEnding] = [Schema.is(Rows), Schema.is(Ending)]

export interface Read {
  readonly header: typeof Header.Type
  readonly ending: typeof Ending.Type
}

/** Ends only if the whole file was sound. */
export async function* readArchive(path: string, onEnd: (read: Read) => void): AsyncGenerator<TableRows> {
  const hash = createHash("sha256")
  let header: Read["header"] | undefined
  let ending: Read["ending"] | undefined
  for await (const line of linesIn(path)) {
    const value = parsed(line)
    if (header === undefined) {
      if (!Schema.is(AnyHeader)(value)) throw notAnArchive(path)
      if (value.version > ARCHIVE.version) {
        const versions = `format ${value.version}; this one reads up to ${ARCHIVE.version}`
        throw failed(`${path} was written by a newer SpendGate (${versions}), so upgrade SpendGate.`)
      }
      if (!Schema.is(Header)(value)) throw damaged(path, "its header lists no tables")
      header = value
    } else if (ending !== undefined) throw damaged(path, "it goes on after its ending")
    else if (isRows(value)) yield value
    else if (!isEnding(value)) throw damaged(path, "a line cannot be read")
    else if (value.sha256 !== hash.copy().digest("hex")) throw damaged(path, "its checksum does not match")
    else ending = value
    hash.update(line)
  }
  if (header === undefined) throw notAnArchive(path)
  if (ending === undefined) throw damaged(path, "it has no ending")
  onEnd({ header, ending })
}

const isArchive = async (path: string): Promise<boolean> => {
  const lines = linesIn(path)
  const first = await lines.next().catch(() => undefined)
  await lines.return(undefined)
  return Schema.is(AnyHeader)(parsed(first?.value))
}

/** A slip of the hand must not replace the database, or any other file but an earlier export. */
const replaceable = async (path: string): Promise<string> => {
  const existing = await stat(path).catch(() => null)
  if (existing === null) return path
  if (existing.isFile() && (existing.size === 0 || (await isArchive(path)))) return realpath(path)
  throw failed(`${path} exists and is not a SpendGate archive, so it was left alone. Name another file.`)
}

/** Writes beside the path, and takes its place only once all of it is on disk. */
export const writeArchive = async (path: string, fill: (sink: Sink) => Promise<Position>) => {
  const onDisk = <A>(work: Promise<A>) =>
    work.catch((error) => {
      throw error instanceof CommandFailure ? error : failed(`Cannot write ${path} (${codeOf(error)}).`)
    })
  const target = await onDisk(replaceable(path))
  const partial = `${target}.${randomUUID().slice(0, 8)}.partial`
  const file = await onDisk(open(partial, "ax", 0o600))
  const remove = () => rmSync(partial, { force: true })
  const interrupted = () => {
    remove()
    process.exit(EXIT.interrupted)
  }
  process.once("SIGINT", interrupted).once("SIGTERM", interrupted)

  let [hash, bytes] = [createHash("sha256"), 0]
  // Each line is a gzip member of its own, so the file can be cut back to any of them.
  const append = async (value: object) => {
    const line = `${JSON.stringify(value)}\n`
    const packed = await promisify(gzip)(line, { level: 3 })
    await onDisk(file.appendFile(packed))
    hash.update(line)
    bytes += packed.length
  }
  const mark = () => {
    const [hashThen, bytesThen] = [hash.copy(), bytes]
    return () => {
      ;[hash, bytes] = [hashThen.copy(), bytesThen]
      return onDisk(file.truncate(bytes))
    }
  }
  const clear = mark()
  try {
    const { sequence } = await fill({
      start: (tables) => clear().then(() => append({ ...ARCHIVE, tables })),
      write: async (rows) => (rows.rows.length > 0 ? append(rows) : undefined),
      mark,
    })
    const ending = { exported_at: new Date().toISOString(), sequence, sha256: hash.copy().digest("hex") }
    await append(ending satisfies Read["ending"])
    await onDisk(file.sync().then(() => rename(partial, target)))
    return { ...ending, bytes }
  } finally {
    process.off("SIGINT", interrupted).off("SIGTERM", interrupted)
    await file.close()
    remove()
  }
}
