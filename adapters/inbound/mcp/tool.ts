import * as Effect from "effect/Effect"
import * as JSONSchema from "effect/JSONSchema"
import * as Schema from "effect/Schema"
import { logOutage } from "../../../core/telemetry/failures.ts"
import type { DeploymentSettings } from "../../../ports/deployment.ts"
import type { RemoteFailure } from "../../../ports/model/errors.ts"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"
import { parser } from "../../../ports/model/parser.ts"
import { API_VERSION, errorBody } from "../../wire/common.ts"
import type { HttpFailure, Reply } from "../http/message.ts"

export const SERVER_INFO = {
  name: "spendgate",
  title: "SpendGate",
  version: API_VERSION,
  description: "The spend gate for AI agents: scores a spend, holds it against budgets, and asks a human when needed.",
}

export const CAPABILITIES = { tools: { listChanged: false } }

export const INSTRUCTIONS = [
  "Use these tools before you spend money: a purchase, a paid API, a transfer. Do not use them for anything free.",
  "If you have authorize_spend, call it before every payment, pay only on approve, and then call settle_spend or release_spend.",
  "Otherwise call score_spend, which is advice: it holds no money and knows only the budgets that you tell it.",
  "approve means go ahead, ask_human means wait for a person, block means do not pay. Rewording or splitting a spend does not help.",
].join(" ")

/** Over HTTP the caller may be the public, whose scores are metered. */
const PUBLIC_INSTRUCTIONS = `${INSTRUCTIONS} With no agent key, scores have a free daily allowance, and past it cost a small x402 payment; get_quota gives both figures. A key from get_api_key is shown once.`

export const instructionsOf = ({ internal }: DeploymentSettings) => (internal ? INSTRUCTIONS : PUBLIC_INSTRUCTIONS)

export interface ToolResult {
  readonly content: Array<{ readonly type: "text"; readonly text: string }>
  readonly structuredContent?: Record<string, unknown>
  readonly isError: boolean
}

/** A result, and for tools that act as a REST route, the reply whose status and headers HTTP passes on. */
export interface Outcome {
  readonly result: ToolResult
  readonly rest?: Reply & { readonly body: string }
}

/** What a transport knows of one call. */
export interface ToolCall {
  readonly args: unknown
  readonly transport: "stdio" | "http"
  /** How long a tool waits for a human when its caller does not say. */
  readonly defaultWaitSeconds: number
  /** Begins progress reports, if the client takes them. */
  readonly onWait: (actionId: string) => void
  /** Completes when the process is shutting down. */
  readonly stopping: Effect.Effect<void>
}

export interface ToolInfo {
  readonly name: string
  readonly title: string
  readonly description: string
  readonly input: Schema.Schema.AnyNoContext
  readonly readOnly?: boolean
  readonly idempotent?: boolean
}

export interface Tool<R> extends ToolInfo {
  readonly run: (call: ToolCall) => Effect.Effect<Outcome, never, R>
}

export const annotationsOf = ({ title, readOnly = false, idempotent = readOnly }: ToolInfo) => ({
  title,
  readOnlyHint: readOnly,
  destructiveHint: false,
  idempotentHint: idempotent,
  openWorldHint: false,
})

/** Amounts may also be decimal strings, but a plain `number` is what models, and strict clients, handle best. */
const simplified = (property: unknown): unknown => {
  if (!isRecord(property) || !Array.isArray(property.anyOf) || property.anyOf[0]?.type !== "number") return property
  const { anyOf: _, ...rest } = property
  return { type: "number", ...rest }
}

const inputSchemaOf = ({ input }: ToolInfo) => {
  const { properties = {}, required = [] } = JSONSchema.fromAST(input.ast, {
    definitions: {},
    topLevelReferenceStrategy: "skip",
  }) as JSONSchema.JsonSchema7Object
  return {
    type: "object" as const,
    properties: Object.fromEntries(
      Object.entries(properties).map(([name, property]) => [name, simplified(property) as object]),
    ),
    ...(required.length > 0 && { required }),
    additionalProperties: false,
  }
}

export const describeTool = (tool: ToolInfo) => ({
  name: tool.name,
  title: tool.title,
  description: tool.description,
  annotations: annotationsOf(tool),
  inputSchema: inputSchemaOf(tool),
})

export const NO_ARGUMENTS = Schema.Struct({})

export const succeeded = (value: JsonObject): Outcome => ({
  result: {
    content: [{ type: "text", text: JSON.stringify(value, null, 2) }],
    structuredContent: value,
    isError: false,
  },
})

export const failed = (text: string): Outcome => ({ result: { content: [{ type: "text", text }], isError: true } })

export const failedWith = (failure: HttpFailure | RemoteFailure): Effect.Effect<Outcome> =>
  Effect.as(
    logOutage(failure),
    failed(failure._tag === "RemoteFailure" ? failure.message : JSON.stringify(errorBody(failure))),
  )

/** Models often send null for an argument that they mean to leave out. */
const withoutNulls = (args: unknown) =>
  isRecord(args) ? Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null)) : args

export const tool = <A, I, R>(
  info: ToolInfo & {
    readonly input: Schema.Schema<A, I>
    readonly unknownFields?: "ignore"
    readonly code?: (field: PropertyKey | undefined) => string
  },
  handler: (args: A, call: ToolCall) => Effect.Effect<JsonObject, HttpFailure | RemoteFailure, R>,
): Tool<R> => {
  const parse = parser<A, I>(info.input, info)
  return {
    ...info,
    run: (call) =>
      Effect.flatMap(parse(withoutNulls(call.args)), (args) => handler(args, call)).pipe(
        Effect.map(succeeded),
        Effect.catchAll(failedWith),
      ),
  }
}

/** Stock clients give up after 60 s unless progress keeps them waiting, and a caller that gave up never learns the id. */
export const defaultWaitSeconds = (configured: number | null, takesProgress: boolean): number =>
  configured ?? (takesProgress ? 300 : 55)

/** Reports at once and every 10 s from `onWait` until `stop`. */
export const progressReporter = (
  progressToken: unknown,
  send: (notification: {
    method: "notifications/progress"
    params: { progressToken: string | number; progress: number; message: string }
  }) => void,
) => {
  const takesProgress = typeof progressToken === "string" || typeof progressToken === "number"
  let timer: ReturnType<typeof setInterval> | undefined
  return {
    takesProgress,
    stop: () => clearInterval(timer),
    onWait: (actionId: string) => {
      if (!takesProgress) return
      let progress = 0
      const report = () =>
        send({
          method: "notifications/progress",
          params: { progressToken, progress: ++progress, message: `Waiting for a human to decide action ${actionId}.` },
        })
      report()
      timer = setInterval(report, 10_000)
    },
  }
}
