import * as Config from "effect/Config"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as FiberRef from "effect/FiberRef"
import * as FiberRefs from "effect/FiberRefs"
import * as HashSet from "effect/HashSet"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import { printable } from "../../adapters/inbound/cli/printable.ts"
import { ALWAYS, type Fields } from "../../core/telemetry/monitor.ts"
import { isRecord } from "../../ports/model/fields.ts"
import { checked, text } from "./setting.ts"
import { onWorker } from "./upstreams-file.ts"

const LEVELS = { error: LogLevel.Error, warn: LogLevel.Warning, info: LogLevel.Info, debug: LogLevel.Debug }

type Level = keyof typeof LEVELS

const leastLevel = checked(text("SPENDGATE_LOG"), (typed) =>
  Either.fromNullable(
    Object.entries(LEVELS).find(([name]) => name === typed.toLowerCase())?.[1],
    () => "SPENDGATE_LOG must be error, warn, info or debug.",
  ),
).pipe(Config.map((level) => level ?? LogLevel.Info))

interface Line {
  readonly level: Level
  readonly message: string
  readonly fields: Fields
}

/** An agent can put its own key where a name should be. */
const cleaned = (value: string, most: number) => value.replace(/(sg_[a-z]+_)[\da-f]{16,}/gi, "$1…").slice(0, most)

const write = ({ level, message, fields }: Line) => {
  const time = new Date().toISOString()
  const said = cleaned(message, 4000)
  const known = Object.entries(fields).flatMap(([name, value]) =>
    value === null || value === undefined ? [] : [[name, typeof value === "string" ? cleaned(value, 200) : value]],
  )
  const line = globalThis.process?.stderr?.isTTY
    ? [time, level.padEnd(5), said, ...known.map(([name, value]) => `${name}=${JSON.stringify(value)}`)].join(" ")
    : JSON.stringify({ time, level, message: said, ...Object.fromEntries(known) })
  // Standard output is for MCP and `--json`. Cloudflare takes a line's level from the method.
  console[onWorker() ? level : "error"](printable(line))
}

const FLOOD_MS = 60_000
const FLOOD_LINES = 60

/** Writes the first lines of each kind in a minute, and then one that counts the rest. */
const floodGate = () => {
  const kinds = new Map<string, { readonly first: Line; seen: number }>()
  let sinceMs = 0
  let timer: ReturnType<typeof setTimeout> | undefined
  const summarise = () => {
    for (const { first, seen } of kinds.values()) {
      const count = seen - FLOOD_LINES
      const fields = { event: "log.summarised", of: first.fields.event, key_id: first.fields.key_id, count }
      if (count > 0) write({ level: first.level, message: `${count} more like this: ${first.message}`, fields })
    }
    kinds.clear()
    clearTimeout(timer)
    timer = undefined
    sinceMs = Date.now()
  }
  return (line: Line, always: boolean) => {
    const { event, key_id, upstream } = line.fields
    if (Math.abs(Date.now() - sinceMs) >= FLOOD_MS || event === "server.stopped") summarise()
    if (always) return write(line)
    const name = `${event ?? line.message} ${key_id} ${upstream}`
    const kind = kinds.get(name) ?? { first: line, seen: 0 }
    kinds.set(name, kind)
    if (++kind.seen <= FLOOD_LINES) return write(line)
    // A Worker's timer would end with its request, so there the count waits for the next line.
    if (!onWorker()) timer ??= setTimeout(summarise, sinceMs + FLOOD_MS - Date.now()).unref()
  }
}

const lineLogger = () => {
  const pass = floodGate()
  return Logger.make(({ logLevel, message, context, annotations }) => {
    const parts: ReadonlyArray<unknown> = [message].flat()
    const span = Context.getOption(FiberRefs.getOrDefault(context, FiberRef.currentContext), Tracer.ParentSpan)
    const fields: Fields = Object.assign({}, ...parts.filter(isRecord), Object.fromEntries(annotations))
    const line = {
      level: (["error", "warn", "info"] as const).find((name) => logLevel.ordinal >= LEVELS[name].ordinal) ?? "debug",
      message: parts.filter((part) => typeof part === "string").join(" "),
      fields: { ...fields, trace_id: fields.trace_id ?? Option.getOrUndefined(span)?.traceId },
    } as const
    pass(line, parts.includes(ALWAYS))
  })
}

/** The only logger: Effect would also copy each line into the current span, and so to the collector. */
export const layerLog = Layer.scopedDiscard(
  Effect.flatMap(leastLevel, (level) =>
    Effect.zipRight(
      Effect.locallyScoped(FiberRef.currentMinimumLogLevel, level),
      Effect.locallyScoped(FiberRef.currentLoggers, HashSet.make(lineLogger())),
    ),
  ),
)
